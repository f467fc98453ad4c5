"""Surround sound gives its dialogue, wherever that is and however loud the rest."""

import numpy as np
import pytest
import soundfile

from tests.audio.made import assert_holds, encode_channels, read, save
from tests.transcription.material import clip, join, seconds, silence, tone, words
from whisper_gpu.audio import AudioStream, load_audio

A, B = 0.3 * clip(2), 0.3 * clip(5)


def din(like, seed=0):
    """Music and effects, some 20 dB above the speech."""
    noise = np.random.default_rng(seed).normal(0, 0.1, len(like)).astype(np.float32)
    return noise + tone(seconds(like), 220 + 110 * seed)


def film(speech, n_channels=6, voice=2):
    return [speech if index == voice else din(speech, index) for index in range(n_channels)]


@pytest.mark.parametrize(
    ("format", "codec", "layout", "n_channels"),
    [
        ("matroska", "ac3", "5.1(side)", 6),
        ("mpegts", "eac3", "5.1(side)", 6),
        ("mp4", "aac", "5.1", 6),
        ("ogg", "libopus", "5.1", 6),  # stored with the centre second
        ("flac", "flac", "7.1", 8),
        ("wav", "pcm_s16le", "3.0", 3),
        ("wav", "pcm_s16le", "7.1.4", 12),
        ("matroska", "pcm_s16le", "5.1", 6),  # stored with no layout
    ],
)
def test_the_centre_is_heard_through_the_other_channels(format, codec, layout, n_channels):
    audio, warnings = read(encode_channels(film(A, n_channels), format, codec, layout))
    assert warnings == []
    assert_holds(audio, A)


def test_a_film_gives_the_words_of_its_centre_with_a_note(tiny_model):
    speech, options = join(A, silence(3), B), {"language": "en", "beam_size": 1}
    data = encode_channels(film(speech), "matroska", "ac3", "5.1(side)")
    result = tiny_model.transcribe(data, **options)
    assert words(result.text) == words(tiny_model.transcribe(speech, **options).text)
    assert ["split_channels" in note for note in result.notes] == [True]


@pytest.mark.parametrize("make", [save, np.asarray], ids=["wav", "array"])
def test_six_channels_that_have_no_names(make):
    assert_holds(load_audio(make(np.stack(film(A, voice=3), axis=1))), A)


def test_stereo_that_was_saved_as_surround():
    quiet = np.zeros_like(A)
    data = encode_channels([A, A, quiet, din(A), din(A, 1), din(A, 2)], "flac", "flac", "5.1")
    assert_holds(load_audio(data), A)


@pytest.mark.parametrize(("layout", "voice"), [("2.1", 0), ("quad", 1)])
def test_layouts_with_no_centre(layout, voice):
    channels = film(A, {"2.1": 3, "quad": 4}[layout], voice)
    assert_holds(load_audio(encode_channels(channels, "wav", "pcm_s16le", layout)), A)


def test_a_voice_off_screen_is_kept():
    centre, side = join(A, 0 * B, A), join(0 * A, B, 0 * A)
    channels = [*film(centre)[:5], side]
    audio = load_audio(encode_channels(channels, "flac", "flac", "5.1"))
    assert_holds(audio, join(A, B, A))


def test_voices_in_the_background_do_not_cover_the_dialogue():
    chatter = 3 * clip(1)[: len(A)]
    channels = [chatter, chatter, A, 0 * A, chatter, chatter]
    assert_holds(
        load_audio(encode_channels(channels, "flac", "flac", "5.1"))[16000:], A[16000:-8000]
    )


def test_speech_at_any_point_of_a_long_film_is_whole():
    """The detector hears 16.4 s at a time, and the second utterance starts just before that."""
    speech = join(A, silence(16.1 - seconds(A)), B, silence(10), A)
    audio = load_audio(encode_channels(film(speech, 3), "wav", "pcm_f32le", "3.0", rate=16000))
    assert len(audio) == len(speech)
    np.testing.assert_allclose(audio[speech != 0], speech[speech != 0], atol=1e-6)


def test_sound_with_no_speech_is_all_kept_but_the_bass():
    channels = [tone(2, 300), tone(2, 400), silence(2), tone(2, 50), silence(2), silence(2)]
    audio = load_audio(encode_channels(channels, "wav", "pcm_f32le", "5.1", rate=16000))
    np.testing.assert_allclose(audio, (channels[0] + channels[1]) / 5, atol=1e-6)


def test_a_channel_that_is_asked_for_is_given_as_it_is(tmp_path):
    path = tmp_path / "film.wav"
    path.write_bytes(encode_channels(film(A), "wav", "pcm_s16le", "5.1", rate=16000))
    with AudioStream(path, channels=slice(3, 4)) as stream:
        bass = np.concatenate(list(stream.blocks()))
    np.testing.assert_array_equal(bass, soundfile.read(path, dtype="float32")[0][:, 3])
