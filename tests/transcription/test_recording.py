"""Whole recordings in the default mode, mostly of the kinds that trouble Whisper."""

import asyncio
import gc
import json

import jiwer
import pytest
import soundfile
import webvtt
from whisper.normalizers import EnglishTextNormalizer

from benchmarks.degrade import music, noise
from tests.transcription.material import (
    assert_in_order,
    clip,
    join,
    seconds,
    silence,
    tone,
    words,
)
from tests.transcription.scripted import ScriptedEngine, ScriptedWindow
from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.errors import AudioError, ModelError
from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.subtitles.grouping import lay_out
from whisper_gpu.transcription.speech.excerpt import Excerpt
from whisper_gpu_cli.main import main

# Words that tiny hears in each clip, whatever surrounds it.
LANDMARKS = {1: "consider", 2: "young", 3: "selfish", 4: "respectable", 5: "himself"}


@pytest.fixture
def transcribe(tiny_model):
    def run(audio, **options):
        transcript = tiny_model.transcribe(audio, **{"beam_size": 1, **options})
        assert_in_order(transcript)
        assert transcript.duration == seconds(audio)
        assert transcript.warnings == []
        return transcript

    return run


def clips_heard(text):
    numbers = {word: number for number, word in LANDMARKS.items()}
    return [numbers[word] for word in words(text) if word in numbers]


@pytest.mark.parametrize("beam_size", [1, 5])
def test_word_error_rate_on_the_samples(tiny_model, samples, beam_size):
    """At most 15%, which is 10 of the 71 words."""
    outcomes = tiny_model.transcribe_many([s.path for s in samples], beam_size=beam_size)
    normalise = EnglishTextNormalizer()
    heard = [normalise(outcome.result.text) for outcome in outcomes]
    assert jiwer.wer([normalise(sample.text) for sample in samples], heard) <= 0.15


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: silence(64), id="silence"),
        pytest.param(lambda: 0.05 * noise(), id="noise"),
        pytest.param(lambda: tone(40), id="tone"),
        pytest.param(lambda: 0.1 * music(), id="music"),
        pytest.param(lambda: clip(1)[:160], id="ten-ms"),
    ],
)
def test_no_speech_gives_no_text(transcribe, make):
    transcript = transcribe(make(), word_timestamps=True)
    assert (transcript.text, transcript.segments, transcript.language) == ("", [], None)


def test_no_speech_is_not_an_error_for_the_command(tmp_path):
    soundfile.write(tmp_path / "a.wav", silence(5), SAMPLE_RATE)
    assert main([str(tmp_path / "a.wav"), "--model", "tiny", "-o", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "a.json").read_bytes())["segments"] == []
    assert (tmp_path / "a.srt").read_text() == "" and not list(webvtt.read(tmp_path / "a.vtt"))


def test_silent_tail(transcribe):
    transcript = transcribe(join(2, silence(45)))
    assert words(transcript.text)[-2:] == ["young", "man"]
    assert transcript.segments[-1].end < 3.6


@pytest.mark.parametrize("options", [{}, {"without_timestamps": True}], ids=str)
def test_nothing_lies_in_a_pause(transcribe, options):
    transcript = transcribe(join(3, silence(15), 4), word_timestamps=True, **options)
    start, end = seconds(clip(3)) + 0.6, seconds(clip(3)) + 15 - 0.6
    before = "".join(s.text for s in transcript.segments if s.end < start)
    after = "".join(s.text for s in transcript.segments if s.start > end)
    assert before + after == transcript.text
    assert words(before)[-1].endswith("disposed") and words(after)[:2] == ["had", "he"]
    cues = [cue for cue, _ in lay_out(transcript, Layout())]
    assert cues and all(cue.end / 1000 < start or cue.start / 1000 > end for cue in cues)


@pytest.mark.parametrize("decibels", [-12, -20, -30, -45])
def test_quiet_speaker(transcribe, decibels):
    transcript = transcribe(join(1, clip(4) * 10 ** (decibels / 20)))
    assert clips_heard(transcript.text) == [1, 4]


def test_language_comes_from_the_speech_after_a_long_tone(transcribe, tiny_model):
    audio = join(tone(40), 3)
    transcript = transcribe(audio)
    assert transcript.language == "en" and transcript.language_probability > 0.9
    assert clips_heard(transcript.text) == [3]
    assert 39.5 <= transcript.segments[0].start < 40.5
    assert tiny_model.detect_language(audio)["en"] == pytest.approx(
        transcript.language_probability, abs=1e-3
    )


def test_no_language_is_detected_in_silence(tiny_model):
    with pytest.raises(AudioError, match="no speech"):
        tiny_model.detect_language(silence(5))


def test_cut_mid_word(transcribe):
    transcript = transcribe(clip(1)[: 3 * SAMPLE_RATE + 77], word_timestamps=True)
    assert "john" in words(transcript.text)
    assert all(segment.words for segment in transcript.segments)


def test_just_over_thirty_seconds(transcribe):
    audio = join(1, 2, 3, 4, 5, 4)[: 30 * SAMPLE_RATE + 160]
    transcript = transcribe(audio, word_timestamps=True)
    assert clips_heard(transcript.text) == [1, 2, 3, 4, 5, 4]


def test_long_recording_arrives_in_order(tiny_model):
    order = [1, 2, 3, 4, 5, 3, 1, 5, 4, 2, 1, 3]
    audio = join(*(part for number in order for part in (number, silence(0.8))))
    progress = []
    stream = tiny_model.stream(
        audio, beam_size=1, on_progress=lambda done, _: progress.append(done)
    )
    segments = list(stream)
    assert segments == stream.result().segments
    assert clips_heard(stream.result().text) == order
    assert_in_order(stream.result())
    assert progress == sorted(progress) and progress[-1] == seconds(audio) > 64


def test_a_sentence_really_repeated_is_not_taken_for_a_loop(transcribe):
    transcript = transcribe(join(*[2, silence(0.4)] * 6), language="en", best_of=1)
    assert clips_heard(transcript.text) == [2] * 6


def test_clip_timestamps(transcribe):
    transcript = transcribe(join(1, 2, 3, 5), clip_timestamps="7.1,10.09,15.39")
    assert clips_heard(transcript.text) == [2, 5]
    assert all(7.1 <= s.start < s.end <= 10.09 or s.start >= 15.39 for s in transcript.segments)


def test_subtitle_timing_changes_nothing_that_is_saved(transcribe):
    audio = join(2, silence(5), 5)
    assert transcribe(audio, subtitle_timing=True).to_dict() == transcribe(audio).to_dict()


def test_sampling_follows_the_seed(transcribe):
    options = {"temperature": 1.0, "best_of": 1, "language": "en"}
    first, again, other = (transcribe(clip(2), seed=seed, **options).text for seed in (1, 1, 2))
    assert first == again != other


def test_companions_do_not_change_a_transcript(tiny_model, transcribe):
    recordings = [clip(2), join(silence(3), 5), silence(1)]
    outcomes = tiny_model.transcribe_many(recordings, beam_size=1)
    for audio, outcome in zip(recordings, outcomes, strict=True):
        together, alone = outcome.result.segments, transcribe(audio).segments
        assert [(s.start, s.end, s.text) for s in together] == [
            (s.start, s.end, s.text) for s in alone
        ]


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_a_clip_past_the_end_is_reported(tiny_checkpoint, mode):
    options = {"mode": mode, "language": "en", "clip_timestamps": "10,20"}
    transcript = ScriptedEngine(tiny_checkpoint).transcribe(clip(2), **options)
    assert transcript.warnings == [
        "clip_timestamps starts a clip at 10 s, but the audio ends at 3.0 s"
    ]


def test_a_failure_keeps_its_type_and_frees_the_slot(tiny_checkpoint):
    def decode(window, search):
        raise ModelError("non-finite logits")

    engine = ScriptedEngine(tiny_checkpoint, decode)
    with pytest.raises(ModelError, match="non-finite"):
        engine.transcribe(join(*[1, 3] * 8), language="en")
    assert not engine.slot.locked()


def test_an_error_that_is_kept_does_not_keep_the_windows_read_ahead(tiny_checkpoint, monkeypatch):
    def n_excerpts():
        gc.collect()
        return sum(type(each) is Excerpt for each in gc.get_objects())

    def decode(window, search):
        if window.number == 0:
            raise ModelError("non-finite logits")
        return window.says_throughout(" word")

    engine, before = ScriptedEngine(tiny_checkpoint, decode), n_excerpts()
    engine.capacity = 16
    monkeypatch.setattr(ScriptedWindow, "align", lambda *_, **__: asyncio.Event().wait())  # hangs
    with pytest.raises(ModelError) as kept:
        engine.transcribe(join(1, 3, 4), language="en", vad_parameters={"max_speech_duration_s": 2})
    assert kept.value.__traceback__ and n_excerpts() - before <= 2  # of about twelve


def test_reading_waits_for_the_engine(tiny_checkpoint):
    blocks_read = []

    def decode(window, search):
        blocks_read.append(engine.n_fetches)
        return window.says_throughout(" word")

    engine = ScriptedEngine(tiny_checkpoint, decode)
    engine.transcribe(join(*[1, 3] * 21), language="en")
    assert blocks_read[0] <= 2 and engine.n_fetches == 5
