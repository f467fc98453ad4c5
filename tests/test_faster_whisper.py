"""Programs that were written for faster-whisper."""

import dataclasses
import io
import json
from contextlib import nullcontext
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
import soundfile

from whisper_gpu import ModelError, OptionError, Segment, Word, load_audio
from whisper_gpu.faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio
from whisper_gpu.faster_whisper.vad import VadOptions
from whisper_gpu.options import Options

SILENCE = np.zeros(1600, np.float32)
pytestmark = pytest.mark.filterwarnings("error:whisper-gpu ignores")


@pytest.fixture
def load(tiny_model, monkeypatch):
    monkeypatch.setattr("whisper_gpu.load_model", load := Mock(return_value=tiny_model))
    return load


@pytest.fixture
def model(load):
    return WhisperModel("tiny")


def test_info_comes_first_and_the_segments_when_they_are_asked_for(model, samples, monkeypatch):
    audio = np.concatenate([np.zeros(80000, np.float32), load_audio(samples[1].path)])
    runner = model.model._engine().runner
    monkeypatch.setattr(runner, "step", step := Mock(wraps=runner.step))
    segments, info = model.transcribe(audio, beam_size=1, vad_filter=True, word_timestamps=True)
    assert (info.language, info.language_probability) == info.all_language_probs[0]
    assert (info.language, info.duration) == ("en", len(audio) / 16000)
    assert 2.5 < info.duration_after_vad < 4 and not step.called

    [segment] = segments
    assert segment.id == 1 and segment.start > 4 and "young man" in segment.text
    assert "".join(word.word for word in segment.words) == segment.text
    saved = json.loads(json.dumps([dataclasses.asdict(info), segment._asdict()]))
    assert list(saved[1]["words"][0]) == ["start", "end", "word", "probability"]


def test_a_batch_gives_each_clip_its_own_text_in_the_order_given(model, samples):
    speech = load_audio(samples[1].path)[:47840]
    audio = np.concatenate([speech, speech, np.zeros(16000, np.float32)])
    spans = [(2.99, 5.98), (0, 2.99), (6, 6)]
    clips = [{"start": start, "end": end} for start, end in spans]
    transcribe = BatchedInferencePipeline(model).transcribe
    segments, info = transcribe(audio, "en", beam_size=1, clip_timestamps=clips)
    found = [(s.start, s.end, s.text.count("young man")) for s in segments]
    assert found == [(2.99, 5.98, 1), (0, 2.99, 1), (6, 6, 0)]
    assert info.duration_after_vad == pytest.approx(5.98)
    with pytest.warns(UserWarning, match="in seconds"):
        transcribe(audio, "en", clip_timestamps=[{"start": 16000, "end": 32000}])


def test_stretches_of_speech_share_a_window_and_keep_their_times(model, monkeypatch):
    words = [Word(" b", 0.5, 1.1, 1), Word(" c", 1.1, 2, 1)]
    stream = MagicMock(**{"result.return_value.warnings": []})
    stream.__iter__.return_value = [
        Segment(start=0, end=1, text=" a"),
        Segment(start=0.5, end=2, text=" b c", words=words),
        Segment(start=1, end=30, text=" d"),
    ]
    monkeypatch.setattr(model.model, "find_speech", lambda *_, **__: [(1, 2), (5, 7)])
    monkeypatch.setattr(model.model, "stream", start := Mock(return_value=stream))
    segments = list(model.transcribe(np.zeros(160000, np.float32), "en", vad_filter=True)[0])
    assert len(start.call_args[0][0]) == 48000 and not start.call_args[1]["vad_filter"]
    assert [(s.start, s.end) for s in segments] == [(1, 2), (1.5, 6), (5, 7)]
    assert [(w.start, w.end) for w in segments[1].words] == [(1.5, 2), (5.1, 6)]


def test_info_has_the_languages_code(model):
    assert model.transcribe(SILENCE, "German")[1].language == "de"
    assert model.transcribe(SILENCE, "auto", vad_filter=True)[1].language == "en"


def test_no_speech_gives_no_segments(model):
    for each in (model, BatchedInferencePipeline(model=model)):
        segments, info = each.transcribe(SILENCE[:0])
        assert (list(segments), info.language_probability, info.duration) == ([], 0, 0)
        assert not list(each.transcribe(SILENCE, "en", vad_filter=True)[0])


@pytest.mark.parametrize(
    ("is_batched", "theirs", "ours"),
    [
        (
            False,
            {},
            {"mode": "sequential", "condition_on_previous_text": True, "vad_filter": False},
        ),
        (True, {}, {"mode": "parallel", "without_timestamps": True, "vad_filter": True}),
        (False, {"temperature": 0, "beam_size": 1, "patience": 2}, {"temperature": (0,)}),
        (False, {"log_prob_threshold": None}, {"logprob_threshold": None}),
        (False, {"max_new_tokens": 9, "suppress_tokens": None}, {"sample_len": 9}),
        (False, {"hotwords": "Triton notes.txt"}, {"hotwords": ("Triton", "notes.txt")}),
        (False, {"hotwords": "Mr Dashwood, a.txt"}, {"hotwords": ("Mr Dashwood", "a.txt")}),
        (False, {"prefix": "And"}, {"mode": "parallel", "prefix": "And"}),
        (False, {"multilingual": True}, {"multilingual": True, "language": None}),
        (False, {"hotwords": ["Mr Dashwood"]}, {"hotwords": ("Mr Dashwood",)}),
        (False, {"clip_timestamps": "0,1", "vad_filter": True}, {"clip_timestamps": (0, 1)}),
        (
            True,
            {"chunk_length": 10, "vad_parameters": VadOptions(speech_pad_ms=5)},
            {"max_speech_duration_s": 10, "speech_pad_ms": 5},
        ),
    ],
)
def test_arguments_become_options(model, monkeypatch, is_batched, theirs, ours):
    monkeypatch.setattr(model.model, "stream", stream := Mock())
    (BatchedInferencePipeline(model) if is_batched else model).transcribe(SILENCE, "de", **theirs)
    options = Options.parse(**{k: v for k, v in stream.call_args[1].items() if k != "on_progress"})
    found = vars(options) | vars(options.vad_parameters)
    assert {name: found[name] for name in ours} == ours


@pytest.mark.parametrize(
    "arguments",
    [
        {"repetition_penalty": 1.1},
        {"length_penalty": 2},
        {"chunk_length": 10},
        {"condition_on_previous_text": True, "multilingual": True},
    ],
)
def test_what_cannot_be_honoured_says_so(model, arguments):
    with pytest.warns(UserWarning, match=f"ignores {next(iter(arguments))}") as caught:
        model.transcribe(SILENCE, "en", **arguments)
    assert caught[0].filename == __file__


def test_a_mistake_is_raised_before_any_segment_is_asked_for(model):
    for arguments, cause in (({"beam_sise": 1}, "'beam_size'"), ({"task": "sing"}, "task")):
        with pytest.raises(OptionError, match=cause):
            model.transcribe(SILENCE, "en", **arguments)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Systran/faster-whisper-large-v1", "large-v1"),
        ("Systran/faster-whisper-small.en", "small.en"),
        ("Systran/faster-distil-whisper-large-v3", "distil-large-v3"),
        ("mobiuslabsgmbh/faster-whisper-large-v3-turbo", "large-v3-turbo"),
        ("someone/model", "someone/model"),
    ],
)
def test_a_conversions_name_means_the_original_weights(load, given, name):
    WhisperModel(given, "cuda", 1, "int8_float16", num_workers=4, batch_size=8)
    load.assert_called_once_with(name, "cuda:1", None, compute_type="int8", batch_size=8)


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"device_index": [0, 1]}, pytest.raises(OptionError, match="one GPU")),
        ({"revision": "abc"}, pytest.raises(OptionError, match="revision")),
        ({"flash_attention": True}, pytest.warns(UserWarning, match="flash_attention")),
        ({"local_files_only": True}, nullcontext()),
        ({"local_files_only": True, "download_root": "none"}, pytest.raises(ModelError)),
    ],
)
def test_the_models_other_arguments(load, arguments, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with outcome:
        assert WhisperModel("tiny", **arguments).supported_languages[0] == "en"


def test_decode_audio():
    stereo = np.sin(np.arange(32000).reshape(2, -1).T / 9).astype(np.float32) * [0.5, 0.25]
    soundfile.write(file := io.BytesIO(), stereo, 16000, "FLOAT", format="WAV")
    file.seek(0)
    assert np.allclose(np.stack(decode_audio(file, split_stereo=True), 1), stereo)
    assert len(decode_audio(file.getvalue(), 8000)) == 8000
    with pytest.raises(OptionError, match="16000"):
        decode_audio(file.getvalue(), 44100)
