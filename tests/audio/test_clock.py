"""Packet times that come in bursts, or hold holes that cannot be real."""

import math

import numpy as np
import pytest

from tests.audio.made import assert_holds, encode, read, restamp
from tests.transcription.material import clip, join, seconds

A, B = clip(1), clip(3)  # 7.1 and 5.3 s
SPEECH = join(A, B)
PCM = encode({0: SPEECH}, "matroska", "pcm_f32le")


def early_bursts(period):
    return lambda time: time // period * period + time % period / 10


def late_bursts(period):
    return lambda time: math.ceil(time / period) * period


def stall(time):
    """The network stops for 6 s, then delivers all that it held."""
    return 8 if 2 < time < 8 else time


def random_delays():
    random, latest = np.random.default_rng(0), 0

    def stamp(time):
        nonlocal latest
        latest = max(latest, time + random.exponential(0.1) * bool(time))
        return latest

    return stamp


@pytest.mark.parametrize(
    "stamp",
    [early_bursts(0.5), early_bursts(3), late_bursts(0.5), late_bursts(3), stall, random_delays()],
    ids=["early", "very early", "late", "very late", "stall", "random"],
)
def test_bursts_put_in_no_silence(stamp):
    audio, warnings = read(restamp(PCM, stamp))
    np.testing.assert_array_equal(audio, SPEECH)
    assert warnings == []


@pytest.mark.parametrize("bursts", [early_bursts(0.5), late_bursts(0.5)], ids=["early", "late"])
def test_a_real_gap_among_bursts_is_kept(bursts):
    audio, warnings = read(restamp(encode({0: A, 20: B}, "matroska", "pcm_f32le"), bursts))
    assert seconds(audio) == pytest.approx(20 + seconds(B), abs=0.5)
    assert ["holes" in warning for warning in warnings] == [True]
    assert_holds(audio, A)


def test_many_short_gaps_are_all_kept():
    audio, _ = read(restamp(PCM, lambda time: time + time // 1 * 0.5))
    assert seconds(audio) == pytest.approx(seconds(SPEECH) + 6, abs=0.01)


def test_one_long_gap_is_believed():
    audio, _ = read(encode({0: A, 600: B}, "matroska", "flac"))
    assert_holds(audio, B, at=600)


@pytest.mark.parametrize(
    ("format", "codec"), [("matroska", "libopus"), ("ogg", "libopus"), ("mp4", "aac")]
)
@pytest.mark.parametrize("sound", [A[:6720], SPEECH], ids=seconds)
def test_twenty_holes_of_an_hour_are_ignored(format, codec, sound):
    data = encode({0: sound}, format, codec, options={"page_duration": "20000"})
    stamp = lambda time: time + int(time / seconds(sound) * 20) * 3500  # noqa: E731
    audio, warnings = read(restamp(data, stamp, format))
    assert seconds(audio) < seconds(sound) + 1
    assert any("wild jump" in warning for warning in warnings)
    assert not any("could be read" in warning for warning in warnings)


def test_joined_files_share_one_allowance_of_silence():
    data = encode({0: A[:16000], 900: A[:16000]}, "matroska", "flac")
    audio, warnings = read(data * 20)
    assert 900 < seconds(audio) < 3600 + 21 * 40
    assert any("wild jump" in warning for warning in warnings)


def test_a_gap_that_the_picture_fills_is_believed_however_little_sound_there_is():
    pieces = {0: A[:1024], 200: A[:1024]}
    assert seconds(read(encode(pieces, "matroska", "pcm_s16le"))[0]) < 1
    audio, _ = read(encode(pieces, "matroska", "pcm_s16le", picture=201))
    assert seconds(audio) == pytest.approx(200, abs=0.1)
