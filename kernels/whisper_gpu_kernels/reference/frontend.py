"""From samples to log-mel."""

import torch
from torch import Tensor

from ..operations import POWER_FLOOR


def log_mel(samples: Tensor, filters: Tensor, hop: int) -> Tensor:
    n_fft = 2 * (filters.shape[1] - 1)
    window = torch.hann_window(n_fft, dtype=samples.dtype, device=samples.device)
    spectrum = torch.fft.rfft(samples.unfold(0, n_fft, hop) * window)[:-1]
    power = spectrum.real.square() + spectrum.imag.square()
    return (filters @ power.T).clamp_(min=POWER_FLOOR).log10_()
