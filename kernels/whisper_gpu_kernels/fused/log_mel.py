"""Samples to log-mel in one launch: neither the frames nor their spectra reach memory.

A frame is short, so its Fourier transform is a matrix product, and needs no plan for each length.
"""

import functools

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import operations
from .launcher import Launcher

POWER_FLOOR = tl.constexpr(operations.POWER_FLOOR)
LOG10_OF_2 = tl.constexpr(0.30102999566398120)
FRAMES = tl.constexpr(16)
BINS = tl.constexpr(64)
TAPS = tl.constexpr(16)  # divides the length of a frame


@triton.jit
def dot(a, b, total):
    """Three TF32 products on the tensor cores are as exact as one in float32, and much faster."""
    return tl.dot(a, b, total, input_precision="tf32x3")


@triton.jit(do_not_specialize=["n_frames"], do_not_specialize_on_alignment=["samples"])
def log_mel_kernel(
    samples,
    waves,
    filters,
    out,
    n_frames,
    N_FFT: tl.constexpr,
    HOP: tl.constexpr,
    N_MELS: tl.constexpr,
    MELS: tl.constexpr,
):
    N_BINS: tl.constexpr = N_FFT // 2 + 1
    frames = tl.program_id(0).to(tl.int64) * FRAMES + tl.arange(0, FRAMES)[:, None]
    mels = tl.arange(0, MELS)[None, :]
    energy = tl.zeros((FRAMES, MELS), tl.float32)
    for first_bin in range(0, N_BINS, BINS):
        bins = first_bin + tl.arange(0, BINS)
        real = tl.zeros((FRAMES, BINS), tl.float32)
        imaginary = tl.zeros((FRAMES, BINS), tl.float32)
        for first_tap in range(0, N_FFT, TAPS):
            taps = first_tap + tl.arange(0, TAPS)
            sound = tl.load(samples + frames * HOP + taps[None, :], frames < n_frames, 0.0)
            cosines = waves + bins[None, :] * N_FFT + taps[:, None]
            real = dot(sound, tl.load(cosines, bins[None, :] < N_BINS, 0.0), real)
            sines = tl.load(cosines + N_BINS * N_FFT, bins[None, :] < N_BINS, 0.0)
            imaginary = dot(sound, sines, imaginary)
        inside = (bins[:, None] < N_BINS) & (mels < N_MELS)
        weights = tl.load(filters + mels * N_BINS + bins[:, None], inside, 0.0)
        energy = dot(real * real + imaginary * imaginary, weights, energy)
    logarithm = tl.log2(tl.maximum(energy, POWER_FLOOR)) * LOG10_OF_2
    tl.store(out + mels * n_frames + frames, logarithm, (frames < n_frames) & (mels < N_MELS))


@functools.cache
def _windowed_waves(n_fft: int, device: torch.device) -> Tensor:
    """(2, bins, n_fft): the cosines and the sines, under a Hann window."""
    angles = torch.outer(torch.arange(n_fft // 2 + 1), torch.arange(n_fft)).double()
    angles *= 2 * torch.pi / n_fft
    window = torch.hann_window(n_fft, dtype=torch.float64)
    return (torch.stack([angles.cos(), angles.sin()]) * window).to(device, torch.float32)


def log_mel(gpu: Launcher, samples: Tensor, filters: Tensor, hop: int) -> Tensor:
    n_mels, n_bins = filters.shape
    n_fft = 2 * (n_bins - 1)
    n_frames = (len(samples) - n_fft) // hop
    out = samples.new_empty(n_mels, n_frames)
    gpu.launch(
        log_mel_kernel,
        (triton.cdiv(n_frames, FRAMES.value),),
        *(samples, _windowed_waves(n_fft, samples.device), filters, out, n_frames),
        N_FFT=n_fft,
        HOP=hop,
        N_MELS=n_mels,
        MELS=triton.next_power_of_2(n_mels),
        num_warps=4,
    )
    return out
