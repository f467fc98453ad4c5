"""A warning of damage comes when a file is damaged, and only then."""

import io

import numpy as np
import pytest
import soundfile

from tests.audio.made import assert_holds, encode, read, restamp, save
from tests.transcription.material import clip, join, seconds, silence

A = clip(3)
# These declare no length, so only their last packet can show that they were cut.
STREAMS = {
    "mpeg-ps": ("mpeg", "mp2"),
    "vob": ("vob", "ac3"),
    "mpeg-ts": ("mpegts", "aac"),
    "live webm": ("webm", "libopus"),
    "live mkv": ("matroska", "aac"),
    "flv": ("flv", "aac"),
    "avi": ("avi", "mp2"),
    "flac": ("flac", "flac"),
    "mp3": ("mp3", "mp3"),
    "aac": ("adts", "aac"),
    "ac3": ("ac3", "ac3"),
}
AMR = {
    "narrow": (b"#!AMR\n", b"\x3c" + bytes(31), b"\x44" + bytes(5)),
    "wide": (b"#!AMR-WB\n", b"\x44" + bytes(60), b"\x4c" + bytes(5)),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_is_cut_inside_a_packet(name):
    data = encode({0: A}, *STREAMS[name], 48000, piped=True)
    assert read(data)[1] == []
    for share in (0.6, 0.9):
        audio, warnings = read(data[: int(share * len(data)) + 7])
        assert warnings == [f"the file is cut short at {seconds(audio):.1f} s"]


def test_a_browsers_recording_whose_clusters_have_no_size():
    data = encode({0: A}, "webm", "libopus", 48000, piped=True)
    head, *clusters = data.split(mark := b"\x1f\x43\xb6\x75")
    unsized = [b"\x01" + b"\xff" * 7 + body[9 - body[0].bit_length() :] for body in clusters]
    data = mark.join([head, *unsized])
    assert read(data)[1] == []
    assert ["cut short" in warning for warning in read(data[:-9])[1]] == [True]


@pytest.mark.parametrize("format", ["flv", "asf", "matroska", "avi"])
def test_a_picture_that_outlasts_the_sound_is_no_loss(format):
    codec, is_piped = "aac" if format == "flv" else "mp2", format != "asf"
    data = encode(
        {0: A[:24000]}, format, codec, 48000, picture=9 if format == "flv" else 90, piped=is_piped
    )
    assert read(data)[1] == []


def test_ogg_pages_whose_times_are_a_little_off():
    data = restamp(encode({0: A}, "ogg", "libopus"), lambda time: time - 0.01 * (time > 2), "ogg")
    with pytest.raises(soundfile.SoundFileError):
        soundfile.read(io.BytesIO(data))
    audio, warnings = read(data)
    assert warnings == []
    assert_holds(audio, A)


@pytest.mark.parametrize("container", [None, "3gp"])
@pytest.mark.parametrize("band", AMR)
def test_pauses_that_a_phone_stores_with_dtx(band, container):
    header, speech, comfort_noise = AMR[band]
    pause = (comfort_noise + b"\x7c" * 7) * 12
    data = header + (pause + speech * 100) * 3 + pause
    audio, warnings = read(restamp(data, float, container) if container else data)
    assert (seconds(audio), warnings) == (pytest.approx(0.02 * (300 + 4 * 96)), [])


def test_an_amr_file_that_is_cut_inside_a_frame():
    header, speech, _ = AMR["narrow"]
    assert ["cut short" in warning for warning in read(header + (speech * 100)[:-9])[1]] == [True]


@pytest.mark.parametrize("form", [("mp3", "mp3"), ("adts", "aac")], ids=str)
@pytest.mark.parametrize(
    "trailer",
    [bytes(700), b"TAG" + bytes(125), b"LYRICSBEGIN" + b"la " * 200 + b"LYRICS200TAG" + bytes(125)],
    ids=["padding", "tag", "lyrics"],
)
def test_what_taggers_leave_after_the_sound_is_no_damage(form, trailer):
    assert read(encode({0: A}, *form, 44100, piped=True) + trailer)[1] == []


@pytest.mark.parametrize("format", ["WAV", "CAF"])
@pytest.mark.parametrize("hiss_first", [False, True])
def test_hiss_that_is_out_of_phase_is_not_worth_a_warning(format, hiss_first):
    speech = join(silence(40), A) if hiss_first else join(A, silence(4))
    hiss = np.random.default_rng(0).normal(0, 0.001, len(speech))
    audio, warnings = read(save(np.stack([speech + hiss, speech - hiss], axis=1), format))
    assert warnings == []
    assert_holds(audio, A, at=40 * hiss_first)
