"""The log-mel spectrogram, in two halves so that a long recording can be taken in stretches."""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio.constants import HOP_LENGTH, N_FFT, N_FRAMES, N_SAMPLES, SAMPLE_RATE
from whisper_gpu.audio.sources import AudioSource
from whisper_gpu.audio.stream import load_audio
from whisper_gpu.errors import DeviceError
from whisper_gpu_kernels import Operations, reference
from whisper_gpu_kernels.operations import POWER_FLOOR

MARGIN = N_FFT // 2  # samples that a frame sees on each side of its centre
LOG10_FLOOR = math.log10(POWER_FLOOR)  # the value of digital silence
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
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise DeviceError(f"cannot use {device}, because torch finds no GPU: use the device cpu")
    samples = torch.tensor(load_audio(audio), device=device)
    raw = log10_mel(reference, pad(samples, (0, padding)), n_mels)
    return normalise_mel(raw, raw.max()) if raw.numel() else raw


def log10_mel(
    ops: Operations, samples: Tensor, n_mels: int, *, has_margins: bool = False
) -> Tensor:
    """(n,) float32 samples to (n_mels, n // HOP_LENGTH), before normalising.

    Frame i is centred on sample i * HOP_LENGTH, and the ends are mirrored. For a stretch inside a
    recording pass `has_margins`, with MARGIN more samples on each side that n does not count.
    """
    if not has_margins:
        mode = "reflect" if len(samples) > MARGIN else "constant"
        samples = pad(samples[None], (MARGIN, MARGIN), mode)[0]
    with torch.cuda.device_of(samples):
        return ops.log_mel(samples, _filters_on(samples.device, n_mels), HOP_LENGTH)


def padded_length(n_samples: int) -> int:
    """For `window_mels`: a whole window, or enough silence for a frame that sees nothing else."""
    return min(-(-(n_samples + 2 * N_FFT) // HOP_LENGTH) * HOP_LENGTH, N_SAMPLES)


def window_mels(ops: Operations, samples: Tensor, n_mels: int) -> Tensor:
    """(windows, `padded_length`) samples to the (windows, n_mels, 3000) that the encoder takes."""
    n_frames, gap = samples.shape[1] // HOP_LENGTH, math.ceil(N_FFT / HOP_LENGTH)
    # The windows go end to end, and the frames that straddle two of them are left out.
    joined = pad(samples, (MARGIN, gap * HOP_LENGTH - MARGIN), "reflect").flatten()
    raw = log10_mel(ops, joined, n_mels, has_margins=True)
    raw = raw.unfold(1, n_frames, n_frames + gap).transpose(0, 1)
    mels = normalise_mel(raw, raw.amax((1, 2), keepdim=True))
    return pad(mels, (0, N_FRAMES - n_frames), "replicate")


def normalise_mel(raw: Tensor, maximum: Tensor | float) -> Tensor:
    """Keep the 80 dB below `maximum`, a value of `log10_mel`, and scale to about -1 to 1."""
    return (raw.clamp(min=maximum - _DYNAMIC_RANGE) + 4) / 4


@functools.cache
def _filters_on(device: torch.device, n_mels: int) -> Tensor:
    return torch.tensor(_mel_filters(n_mels), dtype=torch.float32, device=device)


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
