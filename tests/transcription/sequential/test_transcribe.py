"""Sequential mode against openai-whisper, with the same weights in float32."""

import pytest
import torch.nn.functional as F

from tests.transcription.material import assert_in_order, clip, join, seconds, silence
from whisper_gpu.errors import OptionError


@pytest.fixture(scope="module")
def long_recording():
    """Three windows, with a sentence across the edge of the first."""
    return join(1, 2, 3, silence(1.5), 4, 5, silence(0.5), 1, silence(2), 4, 3, 5, 2, silence(3), 1)


def attend_without_broadcasting(q, k, v, **options):
    """openai-whisper's beams share one window's keys, which sends torch down its slowest path."""
    k, v = (each.expand(len(q), -1, -1, -1) for each in (k, v))
    return F.scaled_dot_product_attention(q, k, v, **options)


@pytest.fixture(scope="module")
def encode_once(openai_tiny):
    """openai-whisper's encoder. Many tests give it the same window."""
    forward, known = openai_tiny.encoder.forward, {}

    def encode(mel):
        if (key := mel.cpu().numpy().tobytes()) not in known:
            known[key] = forward(mel)
        return known[key]

    return encode


@pytest.fixture
def both(tiny_model, openai_tiny, encode_once, monkeypatch):
    monkeypatch.setattr(openai_tiny.encoder, "forward", encode_once)
    monkeypatch.setattr("whisper.model.scaled_dot_product_attention", attend_without_broadcasting)

    def transcribe(audio, beam_size=1, **options):
        options = {"language": "en", "temperature": 0.0, **options}
        ours = tiny_model.transcribe(audio, mode="sequential", beam_size=beam_size, **options)
        beams = beam_size if beam_size > 1 else None
        return ours, openai_tiny.transcribe(audio, fp16=False, beam_size=beams, **options)

    return transcribe


def assert_same(ours, theirs, tolerance=1e-6):
    expected = [segment for segment in theirs["segments"] if segment["text"]]
    assert expected
    assert [s.tokens for s in ours.segments] == [s["tokens"] for s in expected]
    assert (ours.text, ours.language) == (theirs["text"], theirs["language"])
    for segment, other in zip(ours.segments, expected, strict=True):
        assert segment.seek == other["seek"]
        assert segment.start == pytest.approx(other["start"], abs=tolerance)
        assert segment.end == pytest.approx(min(other["end"], ours.duration), abs=tolerance)
        for score in ("avg_logprob", "no_speech_prob", "compression_ratio", "temperature"):
            assert segment[score] == pytest.approx(other[score], abs=1e-3)
    assert_in_order(ours)


@pytest.mark.parametrize(("number", "beam_size"), [(1, 1), (2, 1), (2, 5), (3, 5), (4, 1), (5, 5)])
def test_samples(both, number, beam_size):
    assert_same(*both(clip(number), beam_size))


@pytest.mark.parametrize("beam_size", [1, 5])
def test_several_windows(both, long_recording, beam_size):
    """Beams are slow, so they get fewer words, still with a sentence across the first edge."""
    audio = long_recording if beam_size == 1 else join(2, silence(20), 5, silence(1), 3)
    ours, theirs = both(audio, beam_size)
    assert len({segment.seek for segment in ours.segments}) >= 2
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"language": None},
        {"initial_prompt": "Sense and Sensibility, by Jane Austen."},
        {"task": "translate", "language": "de"},
        {"beam_size": 3, "patience": 2.0},
        {"beam_size": 3, "length_penalty": 0.1},
        {"prefix": "He was", "without_timestamps": True},
        {"without_timestamps": True},
        {"sample_len": 5},
        {"suppress_tokens": "-1,13,2037", "suppress_blank": False, "max_initial_timestamp": None},
    ],
    ids=lambda options: "+".join(options),
)
def test_decoding_options(both, options):
    assert_same(*both(clip(2), **options))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"carry_initial_prompt": True},
        {"condition_on_previous_text": False},
    ],
    ids=str,
)
def test_prompts_across_clips(both, long_recording, options):
    clips = f"7.1,10.1,22.9,26.3,{seconds(long_recording) - 3}"
    prompt = "Chapter one: the Dashwoods."
    assert_same(*both(long_recording, clip_timestamps=clips, initial_prompt=prompt, **options))


def test_word_times_steer_the_windows(both, without_numba):
    audio = join(2, silence(22), 1, silence(4))
    options = {"word_timestamps": True, "hallucination_silence_threshold": 2.0}
    assert_same(*both(audio, **options), tolerance=0.021)


def test_clip_past_the_end_stops_at_the_end(tiny_model):
    options = {"mode": "sequential", "language": "en", "beam_size": 1}
    transcript = tiny_model.transcribe(clip(2), clip_timestamps="0,100,200,300", **options)
    assert transcript.text.endswith("young man.")


def test_vad_filter_skips_what_is_not_speech(tiny_model):
    audio = join(silence(35), 2, silence(35))
    transcript = tiny_model.transcribe(audio, mode="sequential", vad_filter=True, beam_size=1)
    assert transcript.language == "en"
    assert transcript.text.endswith("young man.")
    assert 34.5 < transcript.segments[0].start < transcript.segments[-1].end < 38.6


def test_multilingual_is_refused(tiny_model):
    with pytest.raises(OptionError, match="multilingual needs parallel mode"):
        tiny_model.transcribe(clip(2), mode="sequential", multilingual=True)
