"""Each kind of fault, in every container that can have it."""

import functools
import re

import numpy as np
import pytest

from tests.audio.made import assert_holds, encode, mux, overwrite, read, save
from tests.transcription.material import clip, join, seconds
from whisper_gpu.audio import SAMPLE_RATE, AudioStream, load_audio
from whisper_gpu.errors import AudioError

FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "500000"}
FORMS = {
    "wav": ("wav", "pcm_s16le", None),
    "rf64": ("wav", "pcm_s16le", {"rf64": "always"}),
    "w64": ("w64", "pcm_s16le", None),
    "aiff": ("aiff", "pcm_s16be", None),
    "caf": ("caf", "pcm_s16le", None),
    "au": ("au", "pcm_s16be", None),
    "flac": ("flac", "flac", None),
    "ogg": ("ogg", "libopus", {"page_duration": "250000"}),
    "webm": ("webm", "libopus", {"cluster_time_limit": "500"}),
    "mkv": ("matroska", "mp2", {"cluster_time_limit": "500"}),
    "m4a": ("mp4", "aac", None),
    "fragmented": ("mp4", "aac", FRAGMENTS),
    "flv": ("flv", "aac", None),
    "asf": ("asf", "mp2", None),
    "avi": ("avi", "mp2", None),
    "ts": ("mpegts", "mp2", None),
    "mp3": ("mp3", "mp3", None),
    "bare mp3": ("mp3", "mp3", {"write_xing": "0", "id3v2_version": "0"}),
    "aac": ("adts", "aac", None),
    "ac3": ("ac3", "ac3", None),
}
PCM = ["wav", "rf64", "w64", "aiff", "caf", "au"]
TIMED = ["ogg", "webm", "mkv", "m4a", "fragmented", "flv", "asf", "ts"]
WITH_NO_LENGTH = ["ts", "bare mp3", "aac", "ac3", "flv"]
A, B = clip(2), clip(5)  # 3.0 and 3.3 s
MIDDLE = clip(3)  # 5.3 s


def made(name, pieces, rate=48000, layout="mono", **more):
    format, codec, options = FORMS[name]
    return encode(pieces, format, codec, rate, layout, options, **more)


@functools.cache
def whole(name):
    return made(name, {0: join(A, MIDDLE, B)})


@functools.cache
def short(name):
    return made(name, {0: A})


def stated(pattern, warnings):
    return sum(map(float, re.findall(pattern, " ".join(warnings))))


@pytest.mark.parametrize("name", FORMS)
def test_a_sound_file_gets_no_warning(name):
    audio, warnings = read(whole(name))
    assert warnings == []
    assert_holds(audio, join(A, MIDDLE, B))


@pytest.mark.parametrize("name", [name for name in FORMS if name != "m4a"])
def test_a_file_written_to_a_pipe(name):
    audio, warnings = read(made(name, {0: A}, piped=True))
    assert warnings == []
    assert_holds(audio, A)


@pytest.mark.parametrize("name", FORMS)
def test_joined_files_that_differ_in_rate_and_layout(name):
    rate = 24000 if FORMS[name][1] == "libopus" else 32000
    audio, warnings = read(short(name) + made(name, {0: B}, rate, "stereo") + short(name))
    assert warnings == []
    assert_holds(audio, A)
    assert_holds(audio, B, at=seconds(A))
    assert_holds(audio, A, at=seconds(A) + seconds(B))


@pytest.mark.parametrize("rates", [(16000, 48000), (48000, 16000)], ids=str)
def test_a_broadcast_that_changes_its_rate(rates):
    grouped = {"max_delay": "1400000", "pes_payload_size": "20000"}  # many frames share one time
    parts = [encode({0: join(B, MIDDLE)}, "mpegts", "aac", r, options=grouped) for r in rates]
    audio, warnings = read(b"".join(parts))
    assert warnings == []
    assert_holds(audio, join(B, MIDDLE), at=seconds(B) + seconds(MIDDLE))


@pytest.mark.parametrize("name", TIMED)
def test_a_clock_that_starts_late_is_no_loss(name):
    audio, warnings = read(made(name, {100: A}))
    assert warnings == []
    assert_holds(audio, A)


@pytest.mark.parametrize("names", [("wav", "mp3"), ("m4a", "flac"), ("webm", "wav")], ids=str)
def test_joined_files_of_different_formats(names):
    audio, warnings = read(b"".join(map(short, names)))
    assert warnings == []
    assert_holds(audio, A, at=seconds(A))


def test_pictures_between_joined_mp3s_take_no_time():
    tag = b"ID3\4\0\0\0\x08\0\0APIC" + np.random.default_rng(0).bytes(2**17 - 4)
    audio, warnings = read(tag + short("mp3") + tag + short("bare mp3") + tag)
    assert warnings == []
    assert seconds(audio) == pytest.approx(2 * seconds(A), abs=0.1)


def test_a_broadcast_whose_sound_moves_to_another_stream_is_not_cut_silently():
    moved = encode({0: MIDDLE}, "mpegts", "mp2", 48000, options={"mpegts_start_pid": "999"})
    with AudioStream(whole("ts") + moved) as stream:
        assert_holds(np.concatenate(list(stream.blocks())), A)
    assert any("of the file left" in warning for warning in stream.warnings)


@pytest.mark.parametrize("junk", [b"\xff", b"\0", None], ids=["ones", "zeros", "noise"])
@pytest.mark.parametrize("name", [name for name in FORMS if name not in (*PCM, "avi")])
def test_damage_keeps_the_clock_and_says_how_much_is_lost(name, junk):
    data = whole(name)
    size = len(data) // 12  # about a second
    junk = junk * size if junk else np.random.default_rng(0).bytes(size)
    audio, warnings = read(overwrite(data, 0.4, junk))
    assert 0.6 < stated(r"about (\S+) s lost", warnings) < 2.2
    assert_holds(audio, A)
    assert_holds(audio, B, at=seconds(A) + seconds(MIDDLE))


def test_damage_in_avi_is_measured_by_its_length():
    audio, warnings = read(overwrite(whole("avi"), 0.4, bytes(len(whole("avi")) // 5)))
    assert stated(r"only (\S+) s of the file's 11.6 s", warnings) == round(seconds(audio), 1)


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("junk", [b"\xff" * 8000, np.random.default_rng(0).bytes(8000)], ids=len)
def test_damage_in_a_file_of_floats_is_silence(junk, rate):
    data = encode({0: join(A, MIDDLE, B)}, "wav", "pcm_f32le", rate)
    audio, warnings = read(overwrite(data, 0.5, junk))
    assert 0 < stated(r"damaged: about (\S+) s lost", warnings) < 1
    assert np.abs(audio).max() < 1
    assert_holds(audio, B, at=seconds(A) + seconds(MIDDLE))


@pytest.mark.parametrize("name", [name for name in FORMS if name != "m4a"])
def test_a_cut_file_gives_what_it_has_and_says_so_if_it_can_know(name):
    audio, warnings = read(whole(name)[: len(whole(name)) * 6 // 10])
    assert_holds(audio, A)
    if name not in WITH_NO_LENGTH:
        assert re.search("cut short at|only .* could be read", " ".join(warnings))


@pytest.mark.parametrize("name", [name for name in FORMS if name not in (*PCM, "m4a")])
def test_a_download_whose_end_is_still_zeros(name):
    data = whole(name)
    audio, warnings = read(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert_holds(audio, A)
    assert warnings


def test_a_flac_that_declares_too_few_samples():
    data = short("flac")
    audio, _ = read(data[:22] + (48000).to_bytes(4, "big") + data[26:])
    assert_holds(audio, A)


@pytest.mark.parametrize("ending", ["al", "ul", "sb", "sw", "ub", "uw"])
def test_the_rate_of_raw_samples_is_not_guessed(ending, tmp_path):
    path = tmp_path / f"call.{ending}"
    path.write_bytes(save(A, "RAW", "ULAW", rate=8000))
    with pytest.raises(AudioError, match="no header to give its sample rate"):
        load_audio(path)


def test_an_mp4_cut_before_its_index_is_named_so():
    with pytest.raises(AudioError, match="cut short, and lacks its index"):
        load_audio(whole("m4a")[: len(whole("m4a")) // 2])


@pytest.mark.parametrize("declared", [0, 16000])
@pytest.mark.parametrize(
    ("name", "before", "skip", "width", "order"),
    [
        ("rf64", b"ds64", 16, 8, "little"),
        ("w64", b"data", 16, 8, "little"),
        ("aiff", b"SSND", 4, 4, "big"),
        ("caf", b"data", 4, 8, "big"),
        ("au", b".snd", 8, 4, "big"),
    ],
)
def test_a_size_that_is_too_small(name, before, skip, width, order, declared):
    data = short(name)
    field = data.index(before) + skip
    audio, warnings = read(data[:field] + declared.to_bytes(width, order) + data[field + width :])
    assert warnings == []
    np.testing.assert_allclose(audio, load_audio(data), atol=1e-3)


@pytest.mark.parametrize("name", TIMED)
def test_a_gap_is_silence(name):
    audio, warnings = read(made(name, {0: A, 9: B}))
    assert stated(r"about (\S+) s lost", warnings) == pytest.approx(6, abs=0.15)
    assert_holds(audio, B[SAMPLE_RATE // 2 :], at=9.5)


@pytest.mark.parametrize("name", ["mkv", "m4a", "flv", "asf", "ts"])
def test_sound_that_starts_after_the_picture(name):
    audio, warnings = read(made(name, {2: A}, picture=5))
    assert warnings == []
    assert_holds(audio, A, at=2)


def test_a_time_beyond_the_files_end_is_not_believed():
    data = whole("mkv")
    time = re.compile(rb"\x1f\x43\xb6\x75.{1,16}?\xe7\x82", re.DOTALL).search(data, 200_000).end()
    audio, warnings = read(data[:time] + b"\xf0" + data[time + 1 :])
    assert any("wild jump" in warning for warning in warnings)
    assert_holds(audio, B, at=seconds(A) + seconds(MIDDLE))


@pytest.mark.parametrize(("format", "codec"), [("matroska", "flac"), ("mp4", "aac")])
def test_the_default_track_is_taken_unless_another_is_asked_for(format, codec):
    data = mux([{0: A}, {0: B}], format, codec, default=1)
    for track, expected, n_notes in ((None, B, 1), (0, A, 0), (1, B, 0)):
        with AudioStream(data, track=track) as stream:
            assert_holds(np.concatenate(list(stream.blocks())), expected)
        assert (stream.warnings, len(stream.notes)) == ([], n_notes)
    with pytest.raises(AudioError, match="no audio track 2; give audio_track from 0 to 1"):
        AudioStream(data, track=2)


@pytest.mark.parametrize(("format", "codec"), [("matroska", "flac"), ("mp4", "aac")])
def test_a_track_that_ends_before_another_is_no_loss(format, codec):
    with AudioStream(mux([{0: A}, {0: join(MIDDLE, B)}], format, codec), track=0) as stream:
        assert_holds(np.concatenate(list(stream.blocks())), A)
    assert stream.warnings == []


def test_the_tracks_of_an_ogg_are_not_joined_files():
    with AudioStream(mux([{0: A}, {0: B}], "ogg", "libopus", 48000), track=1) as stream:
        assert_holds(np.concatenate(list(stream.blocks())), B)


@pytest.mark.parametrize("source", [A, save(A)], ids=["array", "wav"])
def test_a_lone_track_is_track_0(source):
    AudioStream(source, track=0).close()
    with pytest.raises(AudioError, match="no audio track 1"):
        AudioStream(source, track=1)


@pytest.mark.parametrize("form", [("FLAC",), ("OGG", "OPUS"), ("MP3",), ("CAF",)], ids=str)
def test_opposite_polarity_with_unequal_channels(form):
    hiss = np.random.default_rng(0).normal(0, A.std() / 20, len(A))
    audio, warnings = read(save(np.stack([A, hiss - 0.9 * A], axis=1), *form))
    assert ["cancel" in warning for warning in warnings] == [True]
    assert audio.std() > 0.8 * A.std()


@pytest.mark.parametrize("format", ["WAV", "CAF"])
def test_the_limits_on_channels_and_rate(format):
    assert_holds(load_audio(save(np.tile(A[:8000, None], 64), format)), A[:8000])
    assert len(load_audio(save(np.zeros(76800), format, rate=768_000))) == 1600
    with pytest.raises(AudioError, match="65 channels"):
        AudioStream(save(np.zeros((100, 65)), format))
    with pytest.raises(AudioError, match="sample rate is 800000"):
        AudioStream(save(np.zeros(100), format, rate=800_000))


@pytest.mark.timeout(120)
@pytest.mark.parametrize("name", FORMS)
def test_any_corruption_gives_samples_or_a_typed_error(name):
    clean = made(name, {0: A[: SAMPLE_RATE // 2]})
    random = np.random.default_rng(0)
    n_read = 0
    for _ in range(40):
        data = bytearray(clean * random.choice([1, 2]))
        for _ in range(random.integers(1, 4)):
            place = random.integers(min(len(data), random.choice([64, 1024, len(data)])))
            size = random.choice([1, 4, 500])
            junk = [random.bytes(size), bytes(size), b"\xff" * size, b""][random.integers(4)]
            data[place : place + size] = junk
        try:
            assert np.isfinite(load_audio(data[: random.integers(2 * len(data))])).all()
            n_read += 1
        except AudioError as error:
            assert "\n" not in str(error)
    assert n_read
