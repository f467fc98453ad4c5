"""Kaldi's log-mel filterbank, without dither: the input of the embedding network."""

import numpy as np
import torch
from torch import Tensor

from whisper_gpu.audio import SAMPLE_RATE

N_BINS = 80
WINDOW, HOP = 400, 160  # samples: 25 ms, every 10 ms
_N_FFT = 512
_LOWEST = 20.0  # Hz
_PREEMPHASIS = 0.97
_FLOOR = float(np.finfo(np.float32).eps)


class Filterbank:
    def __init__(self, device: torch.device) -> None:
        self._spectrum = torch.tensor(_spectrum(), dtype=torch.float32, device=device)
        self._triangles = torch.tensor(_triangles(), dtype=torch.float32, device=device)

    def __call__(self, samples: Tensor) -> Tensor:
        """(n, samples) to (n, frames, N_BINS), with only the frames that fit whole."""
        real, imaginary = (samples.unfold(-1, WINDOW, HOP) @ self._spectrum).square_().chunk(2, -1)
        return ((real + imaginary) @ self._triangles).clamp_(min=_FLOOR).log_()


def _spectrum() -> np.ndarray:
    """(WINDOW, _N_FFT): a frame to the real and then the imaginary parts of its spectrum.

    Every step is linear, so taking them on the identity gives one matrix that does them all.
    """
    frames = np.eye(WINDOW) - 1 / WINDOW  # without their mean
    frames -= _PREEMPHASIS * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    frames *= np.hanning(WINDOW) ** 0.85  # Povey's window
    spectrum = np.fft.rfft(frames, _N_FFT)[:, :-1]  # no triangle reaches the last bin
    return np.concatenate([spectrum.real, spectrum.imag], axis=1)


def _triangles() -> np.ndarray:
    """(_N_FFT / 2, N_BINS) triangles of height one, evenly spaced and straight in mels."""
    mels = np.log1p(np.fft.rfftfreq(_N_FFT, 1 / SAMPLE_RATE) / 700)
    corners, step = np.linspace(np.log1p(_LOWEST / 700), mels[-1], N_BINS + 2, retstep=True)
    return (1 - np.abs(mels[:-1, None] - corners[1:-1]) / step).clip(min=0)
