"""The layout of the decoder's two caches.

Each cache is an allocation of its own, which kernels reach through a table of addresses. Memory
therefore grows and shrinks with the work, while captured CUDA graphs stay valid.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

HEAD_SIZE = 64  # the same in every Whisper model


@dataclass(frozen=True)
class CacheLayout:
    layers: int
    heads: int
    frames: int  # encoder outputs in a window
    dtype: torch.dtype
    device: torch.device

    def cross_cache(self) -> Tensor:
        """Keys and values of one window's audio: (layers, 2, heads, frames, 64)."""
        return self._allocate(self.frames)

    def self_cache(self, width: int, positions: int) -> Tensor:
        """Keys and values of one search's text: (layers, 2, heads, width, positions, 64)."""
        return self._allocate(width, positions)

    @property
    def position_bytes(self) -> int:
        """What one frame, or one position of one row, takes in either cache."""
        return self.layers * 2 * self.heads * HEAD_SIZE * self.dtype.itemsize

    def _allocate(self, *extent: int) -> Tensor:
        shape = (self.layers, 2, self.heads, *extent, HEAD_SIZE)
        return torch.empty(shape, dtype=self.dtype, device=self.device)
