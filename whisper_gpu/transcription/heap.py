"""Keeps holes in the C heap from piling up, so that memory stays level over any amount of audio.

glibc gives back only the end of a heap, and large buffers leave holes that it seldom fills again.
Over thousands of windows, the holes would take several times the memory that is in use.
"""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import torch

# A trim takes tens of milliseconds, so it is made seldom, and from a thread that may block.
_RECORDINGS_A_TRIM = 200
_BLOCKS_A_TRIM = 50  # whole blocks, summed over all recordings: nearly an hour of audio

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_recordings, _blocks = itertools.count(1), itertools.count(1)


def count_recording() -> None:
    if _trim and next(_recordings) % _RECORDINGS_A_TRIM == 0:
        _trim(ctypes.c_size_t(0))


def count_block() -> None:
    if _trim and next(_blocks) % _BLOCKS_A_TRIM == 0:
        _trim(ctypes.c_size_t(0))


def set_apart(samples: np.ndarray, *, pinned: bool = False) -> np.ndarray:
    """A copy in pages of its own, which go back to the system as soon as it is freed.

    If they are `pinned`, for a GPU to read, torch keeps them for later copies instead.
    """
    if pinned:
        copy = torch.empty(samples.shape, dtype=torch.float32, pin_memory=True).numpy()
    else:
        pages = mmap.mmap(-1, samples.nbytes, access=mmap.ACCESS_COPY)
        copy = np.ndarray(samples.shape, samples.dtype, pages)
    np.copyto(copy, samples)
    return copy
