import numpy as np
import pytest
import soxr
import torch

from whisper_gpu.audio import load_audio, open_audio
from whisper_gpu.errors import AudioError

TONE = (0.5 * np.sin(np.arange(16000) / 10)).astype(np.float32)


@pytest.mark.parametrize(
    "array",
    [
        TONE.astype(np.float64),
        (TONE * 2**15).astype(np.int16),
        (TONE * 2**15).astype(">i2"),
        (TONE * 2**31).astype(np.int32),
        (TONE * 128 + 128).astype(np.uint8),
        TONE[None],
        np.stack([TONE * 1.5, TONE * 0.5]),
        np.stack([TONE * 1.5, TONE * 0.5], axis=1),
        torch.tensor(TONE, requires_grad=True),
        torch.tensor(TONE).bfloat16(),
    ],
    ids=lambda array: f"{array.dtype}{tuple(array.shape)}",
)
def test_every_type_and_layout_gives_the_same_samples(array):
    samples = load_audio(array)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples, TONE, atol=1 / 128)


@pytest.mark.parametrize("rate", [8000, 11025, 44100.0])
def test_ranges_join_as_if_resampled_at_once(rate):
    noise = np.random.default_rng(0).uniform(-1, 1, int(70.3 * rate)).astype(np.float32)
    expected = soxr.resample(noise, rate, 16000)
    np.testing.assert_allclose(load_audio(noise, rate), expected, atol=1e-4)


def test_no_samples_are_no_error():
    assert load_audio(np.zeros(0)).shape == (0,)


@pytest.mark.parametrize(
    ("array", "warning"), [(np.stack([TONE, -TONE]), "cancel"), (TONE * 2**15, "full scale")]
)
def test_a_doubtful_array_keeps_its_sound_and_warns(array, warning):
    with open_audio(array) as stream:
        assert np.concatenate(list(stream.blocks())).max() > 0.49
    assert [warning in text for text in stream.warnings] == [True]


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.append(TONE, np.nan), None, "NaN"),
        (np.append(np.zeros(40 * 16000), np.inf), None, "infinite"),
        (np.zeros((100, 100)), None, "shape"),
        (np.zeros((2, 2, 100)), None, "shape"),
        (np.zeros(100, np.int64), None, "int64"),
        (np.zeros(100, complex), None, "complex"),
        (TONE, 16, "sample rate"),
        (TONE, 16000.5, "sample rate"),
        (TONE, "16000", "sample rate"),
        ([0.0, 0.1], None, "list"),
    ],
)
def test_what_is_not_audio_is_refused_by_name(audio, rate, cause):
    with pytest.raises(AudioError, match=cause):
        load_audio(audio, rate)
