"""Labels through the Python interface, the command, the cluster's worker and the server."""

import base64
import json
import subprocess
import sys
from contextlib import closing
from itertools import groupby, pairwise

import numpy as np
import openai
import pyarrow.parquet as pq
import pytest

import whisper_gpu
from tests.cluster import without_ray
from tests.server.serving import Running
from whisper_gpu import OptionError, Transcript
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main

FAST = {"language": "en", "beam_size": 1}
FIRST, SECOND = "SPEAKER_00", "SPEAKER_01"


def order(segments):
    return [speaker for speaker, _ in groupby(segment.speaker for segment in segments)]


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_two_people_take_turns(model, conversation, mode):
    # One segment for the whole window, which the labels must divide.
    options = FAST | {"mode": mode, "without_timestamps": True}
    stream = model.stream(conversation, diarize=True, **options)
    streamed, result = list(stream), stream.result()
    assert streamed == result.segments
    assert order(result.segments) == order(result.turns) == [FIRST, SECOND, FIRST]
    assert [s.start for s in result.segments[1:]] == pytest.approx([4.1, 10.1], abs=0.6)
    assert [s.id for s in result.segments] == [0, 1, 2]
    for segment in result.segments:
        assert {word.speaker for word in segment.words} == {segment.speaker}
        assert "".join(word.word for word in segment.words) == segment.text
        assert model._engine().tokenizer.decode(segment.tokens) == segment.text
    assert Transcript.from_dict(json.loads(json.dumps(result.to_dict()))) == result


def test_silence_one_word_one_speaker_and_a_clip_in_one_call(model, voices, conversation):
    word = voices["low"][4][-16_000:]
    inputs = [
        np.zeros(0, np.float32),
        np.zeros(80_000, np.float32),
        word,
        {"audio": word, "num_speakers": 9},
        {"audio": conversation, "clip_timestamps": "4.2,10", "speaker_names": "Ana,Ben"},
        b"not audio",
    ]
    *results, failure = model.transcribe_many(inputs, diarize=True, **FAST)
    speakers = [each.result.speakers for each in results]
    assert speakers == [[], [], [FIRST], [FIRST], ["Ana"]]
    assert "too little speech for 9" in results[3].result.warnings[0]
    assert "no speaker is left for Ben" in results[4].result.warnings[0]
    assert 4 < results[4].result.turns[0].start < results[4].result.turns[-1].end < 10.2
    assert isinstance(failure.error, whisper_gpu.AudioError)


def test_a_sound_without_text_has_no_speaker(model, voices):
    # The voice detector is told to skip speech this short, so only the speaker network hears it.
    unheard = {"vad_parameters": {"min_speech_duration_ms": 9000}, "speaker_names": "Ana,Ben"}
    result = model.transcribe(voices["low"][4], **unheard, **FAST)
    assert result.segments == result.turns == result.speakers == result.warnings == []


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_a_clip_may_end_blocks_before_the_recording_does(model, voices, mode):
    samples = np.pad(voices["low"][4], (0, 130 * 16_000))
    result = model.transcribe(samples, diarize=True, clip_timestamps="0,3", mode=mode, **FAST)
    assert result.speakers == [FIRST]


def test_each_channel_has_speakers_of_its_own(model, voices):
    left, right = voices["low"][1], voices["high"][4]
    stereo = np.stack(
        [np.pad(left, (16_000, 0)), np.pad(right, (0, len(left) + 16_000 - len(right)))]
    )
    result = model.transcribe(stereo, diarize=True, split_channels=True, **FAST)
    assert {(s.channel, s.speaker) for s in result.segments} == {(1, FIRST), (0, SECOND)}
    assert {(t.channel, t.speaker) for t in result.turns} == {(1, FIRST), (0, SECOND)}
    assert result.overlaps[0].speakers == [FIRST, SECOND]
    assert all(one.start <= other.start for one, other in pairwise(result.segments))


@pytest.mark.parametrize(
    ("sample", "cause"), [(b"text " * 99, "cannot be read"), (None, "under 1 s of speech")]
)
def test_a_bad_sample_is_named(model, wav, sample, cause):
    silence = np.zeros(16_000, np.float32)
    with pytest.raises(OptionError, match=f"'Ana'.* {cause}"):
        model.transcribe(silence, known_speakers={"Ana": sample or wav(silence)})


def test_the_command_recognises_a_voice_and_resumes(
    model, voices, conversation, wav, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_flags, "load", lambda *_, **__: model)
    monkeypatch.setattr(model, "close", lambda: None)
    (tmp_path / "talk.wav").write_bytes(wav(conversation))
    (sample := tmp_path / "ana.wav").write_bytes(wav(voices["low"][0]))
    words = "talk.wav --language en --beam_size 1 --skip_existing -f txt,rttm --speaker Ana=ana.wav"

    def speakers():
        assert main(words.split()) == 0
        return [line.split(":")[0] for line in (tmp_path / "talk.txt").read_text().splitlines()]

    assert speakers() == [FIRST, "Ana", FIRST]
    assert "] Ana: " in capsys.readouterr().out
    assert speakers() and not capsys.readouterr().out  # skipped
    sample.write_bytes(wav(voices["high"][0]))
    assert speakers() == ["Ana", SECOND, "Ana"]
    assert (tmp_path / "talk.rttm").read_text().split()[:3] == ["SPEAKER", "talk", "1"]


def test_a_clusters_rows_hold_the_labels(model, conversation, wav, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_ray.install(monkeypatch)
    monkeypatch.setattr(whisper_gpu, "load_model", lambda *_, **__: model)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/talk.wav").write_bytes(wav(conversation))
    (tmp_path / "in/bad.wav").write_bytes(b"not audio")
    flags = "in -f parquet --language en --beam_size 1 --speaker_names Ana,Ben"
    assert without_ray.cluster(*flags.split()) == 1
    [row] = pq.read_table(next(tmp_path.glob("out/part-*"))).to_pylist()
    result = Transcript.from_dict(row)
    assert row["speakers"] == ["Ana", "Ben"]
    assert order(result.segments) == order(result.turns) == ["Ana", "Ben", "Ana"]
    assert result.segments[0].words[0].speaker == "Ana"


def test_nothing_of_this_is_imported_without_labels():
    code = (
        "import sys, whisper_gpu.api, whisper_gpu_cli.transcribe;"
        "print({'scipy', 'onnx', 'whisper_gpu.speakers'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture(scope="module")
def transcribe(model, conversation, wav):
    with closing(Running(model)) as server:
        create = server.openai().audio.transcriptions.create
        usual = {"model": "whisper-1", "language": "en", "response_format": "diarized_json"}
        yield lambda **fields: create(file=("a.wav", wav(conversation)), **usual | fields)


def data_url(data):
    return f"data:audio/wav;base64,{base64.b64encode(data).decode()}"


def test_the_server_answers_diarized_json(transcribe):
    answer = transcribe(chunking_strategy="auto")
    assert order(answer.segments) == ["A", "B", "A"]
    assert " ".join(segment.text for segment in answer.segments) == answer.text
    assert answer.usage.seconds >= answer.duration > 12


def test_the_server_streams_known_speakers(transcribe, voices, wav):
    reference = data_url(wav(np.tile(voices["low"][0], (6, 1)).T))  # over Starlette's 1 MB a field
    known = {"known_speaker_names": ["A"], "known_speaker_references": [reference]}
    *events, done = transcribe(stream=True, **known)
    deltas, segments = events[::2], events[1::2]
    assert order(segments) == ["B", "A", "B"]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert "".join(delta.delta for delta in deltas) == done.text


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("samples/austen-1.wav", "not a path or an address"),
        ("data:audio/wav;base64,?", "not valid base64"),
        (data_url(b"text " * 99), "cannot be read"),
    ],
)
def test_a_reference_must_be_audio_in_the_request(transcribe, reference, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        transcribe(known_speaker_names=["Ana"], known_speaker_references=[reference])
    assert caught.value.param == "known_speaker_references"
