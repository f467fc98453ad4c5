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
from whisper_gpu.audio.mel import padded_length, window_mels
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


@pytest.mark.parametrize("lengths", [[1], [16_001, 40_000, 159], [N_SAMPLES, N_SAMPLES - 90, 8000]])
def test_each_window_of_a_batch_has_the_log_mel_that_it_has_alone(samples, device, lengths):
    speech = np.resize(load_audio(samples[0].path), 2 * N_SAMPLES)
    windows = [speech[9000 * n : 9000 * n + length] / n**3 for n, length in enumerate(lengths, 1)]
    padded = [np.pad(each, (0, padded_length(max(lengths)) - len(each))) for each in windows]
    mels = window_mels(for_device(device), torch.tensor(np.stack(padded), device=device), 80)
    for mel, window in zip(mels, windows, strict=True):
        expected = whisper.log_mel_spectrogram(whisper.pad_or_trim(window))
        torch.testing.assert_close(mel.cpu(), expected, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize("n_samples", [0, 1, 159, 160, 200, 201])
def test_audio_shorter_than_a_frame(device, n_samples):
    mel = log_mel_spectrogram(np.zeros(n_samples), device=device)
    assert mel.shape == (80, n_samples // HOP_LENGTH)
    assert mel.isfinite().all()
