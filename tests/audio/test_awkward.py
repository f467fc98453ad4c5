"""Recordings that are known to trip Whisper tools, from the file to the text, with tiny."""

import difflib

import numpy as np
import pytest

from tests.audio.made import encode, mux, overwrite, save
from tests.transcription.material import assert_in_order, clip, join, seconds, silence, tone, words
from whisper_gpu import AudioError, formats
from whisper_gpu.errors import TooLongError

A, B = clip(2), clip(5)
BARE = {"write_xing": "0", "id3v2_version": "0"}
QUICK = {"language": "en", "beam_size": 1, "word_timestamps": True}


def mp3(audio, rate=44100, layout="mono", options=None):
    return encode({0: audio}, "mp3", "mp3", rate, layout, options)


def damaged():
    return overwrite(encode({0: join(A, tone(2), B)}, "mp4", "aac"), 0.45, b"\xff" * 2000)


# How to make each, the second at which A and then B start (None if absent), and its warning.
CASES = {
    "phone": (lambda: encode({0: A}, "wav", "pcm_mulaw", 8000), 0, None, None),
    "video": (lambda: encode({0: A}, "matroska", "ac3", 48000, "5.1", picture=3), 0, None, None),
    "inverted": (lambda: save(np.stack([A, -A], axis=1)), 0, None, "cancel"),
    "two tracks": (lambda: mux([{0: A}, {0: B}], "matroska", "flac", default=1), None, 0, None),
    "late start": (lambda: encode({5: A}, "matroska", "flac", picture=9), 5, None, None),
    "gap": (lambda: encode({0: A, 13: B}, "matroska", "aac"), 0, 13, "s lost"),
    "damaged": (damaged, 0, 5, "s lost"),
    "new rate": (lambda: mp3(A, 44100, "stereo", BARE) + mp3(B, 22050, options=BARE), 0, 3, None),
    "joined": (lambda: mp3(A) + mp3(B), 0, 3, None),
    "size zero": (lambda: save(A)[:40] + bytes(4) + save(A)[44:], 0, None, None),
    "silent tail": (lambda: save(join(A, silence(45))), 0, None, None),
    "pause": (lambda: save(join(A, silence(15), B)), 0, 18, None),
    "quiet speaker": (lambda: save(join(A, B / 32)), 0, 3, None),
    "ring": (lambda: save(join(tone(40), A)), 40, None, None),
}  # fmt: skip


@pytest.fixture(scope="module")
def heard(tiny_model):
    return [words(tiny_model.transcribe(audio, **QUICK).text) for audio in (A, B)]


def assert_says(segments, expected, start, end):
    """Up to a few words that the model hears differently."""
    timed = [word for segment in segments for word in segment.words]
    said = words("".join(w.word for w in timed if start - 0.3 <= w.start and w.end <= end + 0.3))
    assert difflib.SequenceMatcher(a=said, b=expected).ratio() > 0.7, said
    return len(said)


@pytest.mark.parametrize("name", CASES)
def test_all_the_speech_is_found_at_its_time_and_nothing_else(tiny_model, heard, name):
    make, *starts, warning = CASES[name]
    result = tiny_model.transcribe(make(), **QUICK)
    assert_in_order(result)
    n_found = sum(
        assert_says(result.segments, expected, start, start + seconds(audio))
        for start, audio, expected in zip(starts, (A, B), heard, strict=True)
        if start is not None
    )
    assert n_found >= len(words(result.text))
    assert [warning in text for text in result.warnings] == ([True] if warning else [])
    assert bool(result.notes) == (name == "two tracks")


def test_another_track_can_be_asked_for(tiny_model, heard):
    result = tiny_model.transcribe(CASES["two tracks"][0](), audio_track=0, **QUICK)
    assert (words(result.text), result.notes) == (heard[0], [])


def test_a_call_has_one_speaker_on_each_channel(tiny_model, heard):
    call = np.stack([join(silence(1), A), join(B, silence(1))[: 16_000 + len(A)]], axis=1)
    stream = tiny_model.stream(save(call), split_channels=True, **QUICK)
    segments = list(stream)
    assert segments == stream.result().segments
    assert [segment.start for segment in segments] == sorted(s.start for s in segments)
    assert_says([s for s in segments if s.channel == 0], heard[0], 1, 4)
    assert_says([s for s in segments if s.channel == 1], heard[1], 0, seconds(B))


@pytest.mark.parametrize(
    "audio",
    [silence(60), np.random.default_rng(1).normal(0, 0.02, 960_000), A[:160]],
    ids=["silence", "noise", "10 ms"],
)
def test_no_speech_gives_valid_empty_outputs(tiny_model, audio):
    result = tiny_model.transcribe(save(audio))
    assert (result.segments, result.warnings, result.duration) == ([], [], seconds(audio))
    texts = formats.render(result, ["txt", "srt", "vtt", "tsv"], formats.Layout())
    assert list(texts.values()) == ["", "", "WEBVTT\n\n", "start\tend\ttext\n"]


@pytest.mark.parametrize(
    "audio", [A[:24_000], join(1, 2, 3, 4, 5, 1)[:480_160]], ids=["mid-word", "just over 30 s"]
)
def test_awkward_lengths_are_timed_to_their_end_and_no_further(tiny_model, audio):
    result = tiny_model.transcribe(save(audio), **QUICK)
    assert_in_order(result)
    assert result.segments[-1].words[-1].end > seconds(audio) - 1


def test_what_is_not_audio_fails_alone(tiny_model):
    inputs = [b"", b"Minutes of the meeting\n", mux([], "mp4", None, picture=1), save(silence(1))]
    *bad, good = tiny_model.transcribe_many(inputs)
    assert [type(outcome.error) for outcome in bad] == [AudioError] * 3
    assert good.result.duration == 1


@pytest.mark.parametrize("form", [("wav", "pcm_s16le"), ("adts", "aac")], ids=["header", "none"])
def test_max_duration(tiny_model, form):
    data = encode({0: silence(4)}, *form)
    assert tiny_model.transcribe(data, max_duration=4.5).duration < 4.5
    with pytest.raises(TooLongError, match="longer than 3 s"):
        tiny_model.transcribe(data, max_duration=3)
