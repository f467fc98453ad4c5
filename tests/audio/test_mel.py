import numpy as np
import pytest
import torch
import whisper

from whisper_gpu.audio import (
    HOP_LENGTH,
    MARGIN,
    N_SAMPLES,
    load_audio,
    log10_mel,
    log_mel_spectrogram,
)
from whisper_gpu_kernels import for_device

TOLERANCE = 1e-4  # of values from about -1 to 1


@pytest.mark.parametrize(("n_mels", "padding"), [(80, 0), (80, N_SAMPLES), (128, 77)])
def test_log_mel_matches_openai_whisper(samples, device, n_mels, padding):
    expected = whisper.log_mel_spectrogram(load_audio(samples[0].path), n_mels, padding)
    mel = log_mel_spectrogram(samples[0].path, n_mels, padding, device)
    assert mel.device.type == device.type
    torch.testing.assert_close(mel.cpu(), expected, atol=TOLERANCE, rtol=0)


def test_a_stretch_with_margins_is_a_slice_of_the_whole(samples, device):
    audio = torch.tensor(load_audio(samples[0].path), device=device)
    stretch = audio[100 * HOP_LENGTH - MARGIN : 350 * HOP_LENGTH + MARGIN]
    ops = for_device(device)
    expected = log10_mel(ops, audio, 80)[:, 100:350]
    torch.testing.assert_close(log10_mel(ops, stretch, 80, has_margins=True), expected)


@pytest.mark.parametrize("n_samples", [0, 1, 159, 160, 200, 201])
def test_audio_shorter_than_a_frame(device, n_samples):
    mel = log_mel_spectrogram(np.zeros(n_samples), device=device)
    assert mel.shape == (80, n_samples // HOP_LENGTH)
    assert mel.isfinite().all()
