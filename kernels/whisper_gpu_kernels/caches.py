"""The layout of the decoder's two caches, and where they are kept."""

import math
import mmap
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Batch, Member
from .rows import Rows

HEAD_SIZE = 64  # the same in every Whisper model
# Giving memory back waits for the whole device, which CUDA forbids while a graph is captured.
CAPTURE_LOCK = threading.RLock()
INT8_UNIT = 128  # an int8 entry counts in 128ths of its scale, which keeps scales well in float16


@dataclass(frozen=True)
class CacheLayout:
    layers: int
    heads: int
    frames: int  # encoder outputs in a window
    dtype: torch.dtype
    device: torch.device
    int8_audio: bool = False

    def cross_cache(self) -> Tensor:
        """Keys and values of one window's audio: (layers, 2, heads, frames, 64)."""
        shape = (self.layers, 2, self.heads, self.frames, HEAD_SIZE)
        if not self.int8_audio:
            return self._allocate(self.slot_bytes).view(self.dtype).view(shape)
        return self._allocate(self.slot_bytes)[: math.prod(shape)].view(shape)

    def self_cache(self, width: int, positions: int) -> Tensor:
        """Keys and values of one search's text: (layers, 2, heads, width, positions, 64)."""
        shape = (self.layers, 2, self.heads, width, positions, HEAD_SIZE)
        return self._allocate(width * positions * self.position_bytes).view(self.dtype).view(shape)

    def _allocate(self, n_bytes: int) -> Tensor:
        if self.device.type != "cpu":
            return torch.empty(n_bytes, dtype=torch.int8, device=self.device)
        # Pages of its own: in the C heap, caches leave holes that grow over thousands of windows.
        return torch.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), dtype=torch.int8)

    @property
    def position_bytes(self) -> int:
        """What one position of one row takes in a self cache."""
        return self.layers * 2 * self.heads * HEAD_SIZE * self.dtype.itemsize

    @property
    def slot_bytes(self) -> int:
        """What a cross cache takes."""
        if not self.int8_audio:
            return self.frames * self.position_bytes
        return self.layers * 2 * self.heads * self.frames * (HEAD_SIZE + torch.float16.itemsize)


class Caches:
    """Each cache is an allocation of its own, which kernels reach through a table of addresses.

    Memory therefore grows and shrinks with the work, while captured CUDA graphs stay valid.
    """

    def __init__(self, layout: CacheLayout) -> None:
        self.layout = layout

    def cross_caches(self, n_windows: int) -> list[Tensor]:
        return [self.layout.cross_cache() for _ in range(n_windows)]

    def address(self, cross_cache: Tensor) -> int:
        return cross_cache.data_ptr()

    def free(self, cross_cache: Tensor) -> None:
        """Its window has closed. Here the memory goes with the last reference to it."""

    def self_cache(self, width: int, positions: int) -> Tensor | None:
        return self.layout.self_cache(width, positions)

    def batch(self, members: Sequence[Member], rows: Rows, *, prefill: bool, reach: int) -> Batch:
        """A batch whose `reach` is at least this."""
        return Batch(members, rows, prefill=prefill)

    def release(self, ceiling: int | None = None) -> None:
        """Keep no memory, since every cache is given up. `ceiling` windows are expected next."""


def empty_cache(device: torch.device) -> None:
    """Give back what torch's allocator holds unused."""
    if device.type != "cpu":
        with CAPTURE_LOCK:
            torch.get_device_module(device).empty_cache()


def frame_scales(cache: Tensor) -> Tensor:
    """The float16 (layers, 2, heads, frames, 1) scales that lie behind an int8 cross cache."""
    behind = cache.as_strided((2 * cache.numel() // HEAD_SIZE,), (1,), cache.numel())
    return behind.view(torch.float16).view(*cache.shape[:-1], 1)


def read_audio(cache: Tensor, index: tuple[int | slice | Tensor, ...] | int) -> Tensor:
    """`cache[index]` as the numbers that it stands for, whatever the cross cache's precision."""
    if cache.dtype != torch.int8:
        return cache[index]
    return cache[index] * (frame_scales(cache)[index].float() / INT8_UNIT)
