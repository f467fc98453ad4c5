"""A long file is decoded in ranges, which must give what one pass gives."""

import functools
import gc
import io
import itertools
import os
import weakref

import av
import numpy as np
import pytest
import soxr

from tests.audio.made import encode, encode_channels, mux, overwrite, read, restamp, save
from tests.transcription.material import clip, join, seconds
from whisper_gpu.audio import SAMPLE_RATE, AudioStream, bulk, mp4, packets, ranges, splitter

SPEECH = join(clip(2), clip(3), clip(5), clip(3))  # 17 s
BARE = {"write_xing": "0", "id3v2_version": "0"}
# AAC may store a band of noise by its level alone. The decoder then makes up the samples.
AAC = {"aac_coder": "fast", "aac_pns": "0"}
FORMS = {
    "mp3": ("mp3", "mp3", 44100, "stereo", {"b": "32000"}),  # leans on the bit reservoir
    "vbr mp3": ("mp3", "mp3", 22050, "mono", {"abr": "1", "b": "24000"}, BARE),
    "mp3 in avi": ("avi", "mp3", 22050, "mono", {}),
    "m4a": ("mp4", "aac", 32000, "stereo", AAC),
    "celt": ("webm", "libopus", 48000, "stereo", {"compression_level": "0"}),
    "silk": ("webm", "libopus", 48000, "mono", {"compression_level": "0", "b": "10000"}),
    "flac": ("matroska", "flac", 48000, "stereo", {"frame_size": "1024"}),
    "alac": ("mp4", "alac", 96000, "mono", {"compression_level": "0"}),
    "pcm in mov": ("mov", "pcm_s16be", 48000, "stereo", {}),
    "pcm in mkv": ("matroska", "pcm_s24le", 44100, "mono", {}),
}
# The packets of those in other containers.
COPIES = {
    "aac": ("m4a", "adts", None),
    "ts": ("m4a", "mpegts", None),
    "mkv": ("m4a", "matroska", {"cluster_time_limit": "500"}),
    "flv": ("m4a", "flv", None),
    "fragmented": ("m4a", "mp4", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "vorbis": ("ogg vorbis", "webm", None),
    "ogg opus": ("silk", "ogg", {"page_duration": "400000"}),  # with times in whole milliseconds
}


@functools.cache
def made(name):
    if name == "ogg vorbis":
        return save(soxr.resample(SPEECH, SAMPLE_RATE, 44100), "OGG", "VORBIS", 44100)
    if name in COPIES:
        original, format, options = COPIES[name]
        return restamp(made(original), lambda time: time, format, options)
    format, codec, rate, layout, settings, *options = FORMS[name]
    return encode({0: SPEECH}, format, codec, rate, layout, *options, settings=settings)


@pytest.fixture
def compare(monkeypatch):
    """Checks ranges against one pass, and gives the warnings and the share that was split off."""

    def compare(data):
        monkeypatch.setattr(ranges, "RANGE_SECONDS", 2)
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "header_for", lambda track: None)
            one_pass, expected = read(data)
        split_off = []

        def decode(*arguments, real=splitter.Splitter._decode_in_bulk):
            decoded = real(*arguments)
            split_off.append(decoded.samples / decoded.sample_rate)
            return decoded

        with monkeypatch.context() as patch:
            patch.setattr(splitter.Splitter, "_decode_in_bulk", decode)
            audio, warnings = read(data)
        assert warnings == expected
        assert len(audio) == len(one_pass)
        assert np.abs(audio - one_pass).max() <= 1e-4
        return warnings, sum(split_off) / seconds(audio)

    return compare


@pytest.mark.parametrize("name", [*FORMS, *COPIES, "ogg vorbis"])
def test_ranges_give_the_samples_of_one_pass(compare, name):
    warnings, share = compare(made(name))
    assert warnings == []
    assert share > 0.6


@pytest.mark.parametrize("junk", [b"\xff", b"\0", None], ids=["ones", "zeros", "noise"])
@pytest.mark.parametrize(
    "name", ["mp3", "vbr mp3", "m4a", "aac", "mkv", "ts", "vorbis", "ogg opus"]
)
def test_damage_is_dealt_with_as_in_one_pass(compare, name, junk):
    size = len(made(name)) // 30
    junk = junk * size if junk else np.random.default_rng(0).bytes(size)
    warnings, share = compare(overwrite(made(name), 0.45, junk))
    assert warnings
    assert share > 0.1


@pytest.mark.parametrize("name", ["mp3", "vbr mp3", "aac", "mkv", "fragmented"])
def test_a_cut_file_ends_as_in_one_pass(compare, name):
    warnings, share = compare(made(name)[: len(made(name)) * 4 // 5 + 1])
    assert name == "aac" or "cut short" in warnings[0]
    assert share > 0.5


@pytest.mark.parametrize(
    "names", [("mp3", "vbr mp3"), ("vbr mp3", "vbr mp3"), ("aac", "aac"), ("ts", "ts")], ids=str
)
def test_joined_files_are_split_on_both_sides(compare, names):
    assert compare(b"".join(map(made, names)))[1] > 0.6


@pytest.mark.parametrize("format", ["matroska", "mp4"])
def test_a_hole_stays_where_it_is(compare, format):
    warnings, share = compare(restamp(made("m4a"), lambda time: time + (time > 8) / 2, format))
    assert warnings == ["the audio has holes: about 0.5 s lost, starting at 8.1 s"]
    assert share > 0.3


@pytest.mark.parametrize(
    "stamp",
    [
        lambda time: time * (1 + 0.1 * (time > 8)) - 0.8 * (time > 8),
        lambda time: time // 1 + 1 if 6 < time < 9 else time,
    ],
    ids=["small holes", "bursts"],
)
def test_odd_stamps_are_judged_as_in_one_pass(compare, stamp):
    assert 0.1 < compare(restamp(made("m4a"), stamp))[1] < 0.6


def test_a_demuxer_that_seeks_past_damage_does_not_disturb_earlier_packets(compare, monkeypatch):
    def stopping(self, real=packets.Packets._demux):
        return real(self) if self.n_seeks else itertools.islice(real(self), 200)

    monkeypatch.setattr(packets.Packets, "_demux", stopping)
    assert "holes" in compare(made("flac"))[0][0]


@pytest.mark.parametrize("name", ["vorbis", "celt"])
def test_the_last_page_of_an_ogg_is_trimmed_however_full(compare, name):
    assert compare(restamp(made(name), lambda time: time, "ogg", {"page_duration": "1750000"}))[1]


def test_a_video_is_listed_from_its_own_table(compare, monkeypatch):
    found, real = [], mp4.list_mp4
    monkeypatch.setattr(mp4, "list_mp4", lambda *given: found.append(real(*given)) or found[-1])
    tracks = [{0: SPEECH[:SAMPLE_RATE]}, {1: SPEECH}]
    assert compare(mux(tracks, "mp4", "aac", 32000, default=1, picture=18, settings=AAC))[1] > 0.6
    assert [listings is not None for listings in found] == [True]


def test_an_edit_that_starts_inside_the_track(compare):
    file = io.BytesIO()
    with av.open(io.BytesIO(made("m4a"))) as source, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream_from_template(source.streams[0])
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts - 100_000
                packet.stream = stream
                container.mux(packet)
    assert seconds(read(file.getvalue())[0]) < seconds(SPEECH) - 3
    assert compare(file.getvalue())[1] > 0.5


def test_surround_sound_keeps_the_names_of_its_channels(compare):
    speech = SPEECH[: 6 * SAMPLE_RATE]
    channels = [speech[::-1], speech[::-1], speech, *[0 * speech] * 3]
    assert compare(encode_channels(channels, "mov", "pcm_s16le", "5.1"))[1] > 0.4


def test_made_up_noise_is_as_true_as_in_one_pass_whatever_the_cores(monkeypatch):
    data = encode({0: SPEECH}, "mp4", "aac", settings={"aac_coder": "fast", "b": "24000"})
    one_pass = read(data)[0][: len(SPEECH)]
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 2)
    audio = read(data)[0]
    assert np.std(audio[: len(SPEECH)] - SPEECH) == pytest.approx(np.std(one_pass - SPEECH), 0.02)
    for n_cores in (1, 8):
        monkeypatch.setattr(ranges, "_n_cores", lambda n_cores=n_cores: n_cores)
        np.testing.assert_array_equal(read(data)[0], audio)


@pytest.mark.parametrize("name", ["mp3", "m4a", "mkv"])
def test_the_first_block_comes_before_the_rest_is_decoded(monkeypatch, name):
    calls, real = [], bulk.decode
    monkeypatch.setattr(bulk, "decode", lambda *given: calls.append(given) or real(*given))
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 1)
    monkeypatch.setattr(ranges, "_n_cores", lambda: 1)
    with AudioStream(made(name)) as stream:
        blocks = stream.blocks()
        next(blocks)
        n_early = len(calls)
        list(blocks)
    assert n_early <= 3 < len(calls)


def test_a_system_with_no_files_in_memory(compare, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert compare(made("mp3"))[1] > 0.6


def test_decoders_are_freed_without_the_collector(monkeypatch):
    graphs, real = [], av.filter.Graph

    def make_graph():
        graphs.append(weakref.ref(graph := real()))
        return graph

    data = made("mp3")
    monkeypatch.setattr(av.filter, "Graph", make_graph)
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 2)
    gc.disable()
    try:
        read(data)
        assert {graph() for graph in graphs} == {None}
    finally:
        gc.enable()


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("length", [0.001, 2, 2.1, 4.25, 5])
def test_resampling_in_ranges_matches_one_call(monkeypatch, rate, length):
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 2)
    samples = np.random.default_rng(0).uniform(-1, 1, round(length * rate)).astype(np.float32)
    blocks = np.split(samples, [0, 1, 1, rate, 3 * rate + 7])
    audio = np.concatenate(list(ranges.resample(blocks, rate)))
    np.testing.assert_allclose(audio, soxr.resample(samples, rate, SAMPLE_RATE), atol=1e-5)
