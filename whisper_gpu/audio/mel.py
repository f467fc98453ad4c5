"""The log-mel spectrogram, in two halves so that a long recording can be taken in stretches."""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio.constants import HOP_LENGTH, N_FFT, N_FRAMES, SAMPLE_RATE
from whisper_gpu.audio.sources import AudioSource
from whisper_gpu.audio.stream import load_audio

MARGIN = N_FFT // 2  # samples that a frame sees on each side of its centre
LOG10_FLOOR = -10.0  # the value of digital silence
_DYNAMIC_RANGE = 8.0  # in log10 of power: 80 dB


def log_mel_spectrogram(
    audio: AudioSource,
    n_mels: int = 80,
    padding: int = 0,
    device: str | torch.device | None = None,
) -> Tensor:
    """The model's input, (n_mels, frames), for a file or 16 kHz samples plus `padding` zeros."""
    if device is None and isinstance(audio, Tensor):
        device = audio.device
    samples = torch.tensor(load_audio(audio), device=device)
    raw = log10_mel(pad(samples, (0, padding)), n_mels)
    return normalise_mel(raw, raw.max()) if raw.numel() else raw


def log10_mel(samples: Tensor, n_mels: int, *, has_margins: bool = False) -> Tensor:
    """(..., n) float32 samples to (..., n_mels, n // HOP_LENGTH), before normalising.

    Frame i is centred on sample i * HOP_LENGTH, and the ends are mirrored. For a stretch inside a
    recording pass `has_margins`, with MARGIN more samples on each side that n does not count.
    """
    if not has_margins:
        mode = "reflect" if samples.shape[-1] > MARGIN else "constant"
        samples = pad(samples.unsqueeze(-2), (MARGIN, MARGIN), mode).squeeze(-2)
    n_frames = (samples.shape[-1] - N_FFT) // HOP_LENGTH
    if samples.is_cuda and n_frames % N_FRAMES:  # cuFFT makes a plan for each new number of frames
        whole_windows = math.ceil(n_frames / N_FRAMES) * N_FRAMES * HOP_LENGTH + N_FFT
        samples = pad(samples, (0, whole_windows - samples.shape[-1]))
    window, filters = _tables(n_mels, samples.device)
    spectrum = torch.fft.rfft(samples.unfold(-1, N_FFT, HOP_LENGTH) * window)[..., :n_frames, :]
    power = spectrum.real.square() + spectrum.imag.square()  # CUDA compiles complex abs at run time
    return (filters @ power.mT).clamp_(min=10**LOG10_FLOOR).log10_()


def normalise_mel(raw: Tensor, maximum: Tensor | float) -> Tensor:
    """Keep the 80 dB below `maximum`, a value of `log10_mel`, and scale to about -1 to 1."""
    return (raw.clamp(min=maximum - _DYNAMIC_RANGE) + 4) / 4


@functools.cache
def _tables(n_mels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    window = torch.hann_window(N_FFT, dtype=torch.float32, device=device)
    return window, torch.tensor(_mel_filters(n_mels), dtype=torch.float32, device=device)


def _mel_filters(n_mels: int) -> np.ndarray:
    """(n_mels, FFT bins) triangles of equal area, evenly spaced on Slaney's scale."""
    # The scale is linear up to 1 kHz, which is 15 mels; then 27 mels multiply the frequency by 6.4.
    top = 15 + 27 * math.log(SAMPLE_RATE / 2 / 1000, 6.4)
    mels = np.linspace(0, top, n_mels + 2)[:, None]
    corners = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    filters: np.ndarray = triangles.clip(min=0) * 2 / (high - low)
    return filters
