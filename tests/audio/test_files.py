"""Files as people save them, all made here from the samples."""

import contextvars
import io
import itertools
import operator
import os
import threading
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest
import soundfile

from tests.audio.made import assert_holds, encode, mux, read, save
from tests.transcription.material import seconds
from whisper_gpu.audio import SAMPLE_RATE, load_audio, ranges
from whisper_gpu.errors import AudioError


@pytest.fixture(scope="module")
def speech(samples):
    return soundfile.read(samples[0].path, dtype="float32")[0]


@pytest.fixture(scope="module")
def long_speech(speech):
    return np.tile(speech, 10)  # three ranges


@pytest.mark.parametrize(
    "form",
    [
        ("wav", "pcm_s24le", 96000, "stereo"),
        ("wav", "pcm_mulaw", 8000, "mono"),
        ("wav", "pcm_s16le", 16000, "7.1"),
        ("wav", "mp3", 22050, "mono"),
        ("aiff", "pcm_s16be", 44100, "stereo"),
        ("flac", "flac", 48000, "stereo"),
        ("ogg", "libopus", 48000, "mono"),
        ("webm", "libopus", 48000, "stereo"),
        ("mp3", "mp3", 44100, "stereo"),
        ("mp4", "aac", 44100, "stereo"),
        ("avi", "pcm_s16le", 16000, "mono"),
        ("mpegts", "mp2", 48000, "stereo"),
        ("matroska", "ac3", 48000, "5.1"),
        ("nut", "pcm_s16le_planar", 16000, "7.1"),
    ],
    ids=str,
)
def test_formats_are_recognised_by_content(speech, tmp_path, form):
    path = tmp_path / "Réunion 10:30 会議.txt"
    path.write_bytes(encode({0: speech}, *form))
    audio, warnings = read(path)
    assert (audio.dtype, warnings) == (np.float32, [])
    assert seconds(audio) == pytest.approx(seconds(speech), abs=0.15)
    assert_holds(audio, speech)


@pytest.mark.parametrize("form", [("wav", "pcm_s16le"), ("mp4", "aac")], ids=str)
def test_every_kind_of_source_gives_the_same_samples(speech, tmp_path, form):
    data = encode({0: speech}, *form)
    path, pipe = tmp_path / os.fsdecode(b"caf\xe9"), tmp_path / "pipe"
    path.write_bytes(data)
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    with path.open("rb") as file:
        for source in (path, str(path), pipe, bytearray(data), io.BytesIO(data), file):
            np.testing.assert_array_equal(load_audio(source), load_audio(data))
        assert not file.closed


@pytest.mark.parametrize("form", [("WAV", None), ("FLAC", None), ("OGG", "VORBIS")])
def test_ranges_match_one_pass_whatever_the_threads(speech, monkeypatch, form):
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 6)
    data = save(np.tile(speech, 2), *form)
    audio, warnings = read(data)
    assert warnings == []
    np.testing.assert_allclose(audio, soundfile.read(io.BytesIO(data))[0], atol=1e-4)
    monkeypatch.setattr(ranges, "_n_cores", lambda: 1)
    np.testing.assert_array_equal(load_audio(data), audio)


def test_read_ahead_is_bounded(monkeypatch):
    monkeypatch.setattr(ranges, "_n_cores", lambda: 64)
    starts = []

    def read_range(start, stop):
        starts.append(start)
        return np.zeros(stop - start, np.float32)

    blocks = ranges.decode_ranges(read_range, 3600 * SAMPLE_RATE, SAMPLE_RATE)
    next(blocks)
    blocks.close()
    assert 1 <= len(starts) <= ranges.READ_AHEAD


def test_the_first_result_waits_for_few_items_and_later_ones_are_well_ahead(monkeypatch):
    monkeypatch.setattr(ranges, "_n_cores", lambda: 64)
    items = iter(range(1000))
    results = ranges.in_order(str, items)
    assert next(results) == "0" and operator.length_hint(items) == 998
    assert list(itertools.islice(results, 19)) == list(map(str, range(1, 20)))
    assert operator.length_hint(items) == 1000 - 19 - ranges.READ_AHEAD
    results.close()


def test_a_thread_in_no_hurry_keeps_fewer_items_ahead(monkeypatch):
    monkeypatch.setattr(ranges, "_n_cores", lambda: 64)
    items, unhurried = iter(range(1000)), contextvars.copy_context()
    unhurried.run(ranges.read_ahead.set, 3)
    results = ranges.in_order(str, items)
    unhurried.run(list, itertools.islice(results, 10))
    assert operator.length_hint(items) == 1000 - 9 - 3
    next(results)
    assert operator.length_hint(items) == 1000 - 10 - ranges.READ_AHEAD
    results.close()


def test_recordings_share_the_read_ahead(monkeypatch):
    monkeypatch.setattr(ranges, "_n_cores", lambda: 8)
    starts = [[] for _ in range(4)]

    def read_range(own, start, stop):
        own.append(start)
        return np.zeros(stop - start, np.float32)

    with ExitStack() as stack:
        for own in starts:
            blocks = ranges.decode_ranges(partial(read_range, own), 3600 * SAMPLE_RATE, SAMPLE_RATE)
            next(stack.enter_context(closing(blocks)))
    assert len(starts[-1]) <= 3


@pytest.mark.parametrize(
    "sizes",
    [
        *({4: size} for size in (0, 36)),
        *({40: size} for size in (0, 32000)),
        *({4: 36 + size, 40: size} for size in (0, 32000)),
        *({4: size, 40: size} for size in (0, 2**32 - 1)),
    ],
)
def test_a_wav_whose_sizes_were_never_finished(speech, sizes):
    data = bytearray(save(speech))
    for offset, size in sizes.items():
        data[offset : offset + 4] = size.to_bytes(4, "little")
    audio, warnings = read(data)
    np.testing.assert_array_equal(audio, speech)
    assert warnings == []


@pytest.mark.parametrize(("format", "codec"), [("matroska", "flac"), ("mp4", "aac")])
def test_tags_that_are_not_utf8(speech, format, codec):
    data = encode({0: speech}, format, codec)
    assert b"Lavf" in data
    assert_holds(load_audio(data.replace(b"Lavf", b"R\xe9un")), speech)


@pytest.mark.parametrize("format", ["WAV", "AIFF", "RF64", "W64"])
def test_a_file_cut_short_is_reported(speech, format):
    data = save(speech, format, "PCM_16")
    assert read(data)[1] == []
    audio, warnings = read(data[: len(data) // 2])
    assert_holds(audio, speech[: len(speech) // 3])
    assert any(
        "cut short at 3.5 s, and its header promises about 3." in warning for warning in warnings
    )


def test_channels_that_cancel_only_in_part(speech):
    left, right = np.concatenate([speech, speech]), np.concatenate([speech, -speech])
    audio, warnings = read(save(np.stack([left, right], axis=1)))
    assert_holds(audio, speech)
    assert_holds(audio, speech, at=seconds(speech))
    assert any("cancel" in warning for warning in warnings)


def test_a_chunk_after_the_samples_is_not_sound(speech):
    chunk = b"LIST" + (9000).to_bytes(4, "little") + b"\x55" * 9000
    np.testing.assert_array_equal(load_audio(save(speech) + chunk), speech)


@pytest.mark.parametrize("tag", [b"ID3", b"APETAGEX"])
def test_a_tag_after_a_wav_is_not_sound(speech, tag):
    np.testing.assert_array_equal(load_audio(save(speech) + tag + b"\x55" * 9000), speech)


@pytest.mark.parametrize(
    ("format", "size_error", "between"),
    [
        ("WAV", 8, b""),
        ("WAV", -36, b""),
        ("WAV", 0, b"ID3" + bytes(5000)),
        ("RF64", 0, b""),
        ("AIFF", 0, b""),
    ],
    ids=["too large", "too small", "tag", "RF64", "AIFF"],
)
def test_wavs_joined_carelessly(speech, format, size_error, between):
    data = save(speech, format, "PCM_16")
    size = (int.from_bytes(data[4:8], "little") + size_error).to_bytes(4, "little")
    audio, warnings = read(data[:4] + size + data[8:] + between + data)
    np.testing.assert_array_equal(audio, np.tile(speech, 2))
    assert warnings == []


def test_a_broken_second_wav_keeps_the_first(speech):
    audio, warnings = read(save(speech) + save(speech)[:30])
    np.testing.assert_array_equal(audio, speech)
    assert any("damaged" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("mp3", "mp3", 44100), ("mp3", "mp3", 44100)),
        (("mp3", "mp3", 44100, "stereo"), ("mp3", "mp3", 22050)),
        (("ogg", "libopus", 48000), ("ogg", "libopus", 48000)),
        (("flac", "flac"), ("flac", "flac")),
        (("wav", "pcm_s16le"), ("wav", "pcm_s16le")),
        (("wav", "pcm_s24le"), ("wav", "pcm_s24le")),
        (("wav", "pcm_s16le"), ("wav", "pcm_f32le", 44100, "stereo")),
    ],
    ids=str,
)
def test_joined_files_are_read_to_the_end(speech, first, second):
    audio, _ = read(encode({0: speech}, *first) + encode({0: speech[::-1].copy()}, *second))
    assert_holds(audio, speech)
    assert_holds(audio, speech[::-1], at=seconds(speech))


def test_the_join_of_two_mp3s_is_not_damage(speech):
    assert read(encode({0: speech}, "mp3", "mp3", 44100) * 2)[1] == []


def test_a_hole_in_the_packet_times_is_silence(speech):
    audio, warnings = read(encode({0: speech, 20: speech}, "matroska", "pcm_f32le"))
    assert warnings == ["the audio has holes: about 12.9 s lost, starting at 7.1 s"]
    assert_holds(audio, speech, at=20)
    assert not audio[8 * SAMPLE_RATE : 19 * SAMPLE_RATE].any()


@pytest.mark.parametrize("form", [("mp4", "aac"), ("flac", "flac"), ("ogg", "libopus")], ids=str)
def test_damage_is_reported_and_the_clock_kept(speech, long_speech, form):
    data = bytearray(encode({0: long_speech}, *form))
    start = len(data) * 6 // 10  # in the second range
    data[start : start + 2000] = b"\xff" * 2000
    audio, warnings = read(data)
    assert any(" s lost, starting at 4" in warning for warning in warnings)
    assert_holds(audio, speech)
    assert_holds(audio, speech, at=9 * seconds(speech))


@pytest.mark.parametrize(
    "form",
    [
        ("wav", "pcm_s16le"),
        ("aiff", "pcm_s16be"),
        ("flac", "flac"),
        ("webm", "libopus"),
        ("mp3", "mp3"),
    ],
    ids=str,
)
def test_a_truncated_file_gives_what_it_has_and_warns(speech, form, caplog):
    data = encode({0: speech}, *form)
    assert_holds(load_audio(data[: len(data) * 2 // 3]), speech[: 3 * SAMPLE_RATE])
    assert "WARNING" in caplog.text


def test_reading_goes_on_after_the_demuxer_loses_its_place(speech):
    data = encode({0: np.tile(speech, 3)}, "mpegts", "mp2", 48000)
    middle = len(data) // 2
    audio, warnings = read(data[:middle] + bytes(200_000) + data[middle:])
    assert any("damaged" in warning for warning in warnings)
    assert_holds(audio, speech, at=2 * seconds(speech))


def test_a_headerless_mp3_is_read_whatever_its_estimated_length(speech):
    parts = [
        encode({0: speech}, "mp3", "mp3", rate, options={"write_xing": "0"})
        for rate in (8000, 48000)
    ]
    audio, warnings = read(b"".join(parts))
    assert warnings == []
    assert_holds(audio, speech, at=seconds(speech))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("Minutes of the meeting\n"), "not audio"),
        (lambda path: path.write_bytes(b"RIFF" + bytes(20)), "not audio"),
        (lambda path: path.write_bytes(mux([], "mp4", None, picture=1)), "no audio track"),
        (lambda path: path.write_bytes(save(np.full(9, np.nan), "WAV", "FLOAT")), "NaN"),
    ],
)
def test_what_is_not_audio_gets_one_line_with_its_name(tmp_path, make, cause):
    make(tmp_path / "talk.mp3")
    with pytest.raises(AudioError, match=rf"^[^\n]*talk\.mp3: [^\n]*{cause}[^\n]*$"):
        load_audio(tmp_path / "talk.mp3")


def test_a_file_open_as_text_is_refused(samples):
    with samples[0].path.open() as file, pytest.raises(AudioError, match="'rb'"):
        load_audio(file)
