"""Decode and resample ranges of a recording in parallel.

The ranges are fixed, and each is computed from the source alone, so the samples do not depend on
the number of threads.
"""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
import soxr

from whisper_gpu.audio.constants import SAMPLE_RATE

Blocks = Generator[np.ndarray, None, None]  # of 16 kHz mono float32 samples
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

RANGE_SECONDS = 32
READ_AHEAD = 16  # the most ranges of one recording that are being decoded, or resampled, at once
_RANGES_A_THREAD = 1.5  # under way at once, so that a thread that ends one finds another
_SLOW_START_GROWTH = 8  # more ranges under way for each that has been taken
# Read before a range and thrown away: a codec's state and the resampler's filter both need a
# run-up. Whole seconds fall on a sample at any rate.
_LEAD_SECONDS = 1

# A thread that is in no hurry for its samples may lower it.
read_ahead = ContextVar("read_ahead", default=READ_AHEAD)


def decode_ranges(read: Callable[[int, int], np.ndarray], n_frames: int, rate: int) -> Blocks:
    """`read(start, stop)` gives those frames at `rate`, and is called from many threads."""

    def decode(second: int) -> np.ndarray:
        lead = min(second, _LEAD_SECONDS)
        stop = (second + RANGE_SECONDS) * rate + rate // 4  # the filter looks ahead too
        samples = read((second - lead) * rate, min(stop, n_frames))
        return _resample_range(samples, rate, lead)

    return in_order(decode, range(0, -(-n_frames // rate), RANGE_SECONDS))


def resample(blocks: Iterable[np.ndarray], rate: int) -> Blocks:
    """Mono samples at `rate`, in blocks of any length."""

    def convert(range: tuple[list[np.ndarray], int]) -> np.ndarray:
        pieces, lead = range
        return _resample_range(np.concatenate(pieces), rate, lead)

    return in_order(convert, _overlapping(blocks, rate))


def _resample_range(samples: np.ndarray, rate: int, lead: int) -> np.ndarray:
    if rate != SAMPLE_RATE:
        samples = soxr.resample(samples, rate, SAMPLE_RATE)
    return samples[lead * SAMPLE_RATE : (lead + RANGE_SECONDS) * SAMPLE_RATE]


def _overlapping(blocks: Iterable[np.ndarray], rate: int) -> Iterator[tuple[list[np.ndarray], int]]:
    """Each range with its margins, and the seconds of the one before it. Nothing is copied."""
    held: list[np.ndarray] = []
    n_held = lead = 0
    for block in blocks:
        held.append(block)
        n_held += len(block)
        while n_held >= (stop := (lead + RANGE_SECONDS) * rate + rate // 4):
            yield _between(held, 0, stop), lead
            n_done = (lead + RANGE_SECONDS - _LEAD_SECONDS) * rate
            held, n_held, lead = _between(held, n_done, n_held), n_held - n_done, _LEAD_SECONDS
    if n_held:
        yield held, lead
    if n_held > (lead + RANGE_SECONDS) * rate:  # the margin after that range is the last one
        yield _between(held, (lead + RANGE_SECONDS - _LEAD_SECONDS) * rate, n_held), _LEAD_SECONDS


def _between(blocks: list[np.ndarray], start: int, stop: int) -> list[np.ndarray]:
    """Views of those samples, counted through all the blocks."""
    firsts = itertools.accumulate(map(len, blocks), initial=0)
    return [
        block[max(start - first, 0) : stop - first]
        for block, first in zip(blocks, firsts, strict=False)
        if start - len(block) < first < stop
    ]


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """`map` on the shared threads, a bounded way ahead. A lone item needs no thread."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) <= 1:
        yield from map(work, first)
        return
    pending: deque[Future[_Result]] = deque()
    shared = _shared_pool(os.getpid())
    with shared.borrow() as pool:
        try:
            while first:
                pending.append(pool.submit(work, first.pop(0)))
            # An item may itself be slow to come, so the first result waits for no more of them.
            ahead = itertools.count(len(pending), _SLOW_START_GROWTH)
            while pending:
                n_wanted = min(next(ahead), shared.fair_share()) - len(pending)
                for item in itertools.islice(items, max(n_wanted, 0)):
                    pending.append(pool.submit(work, item))
                yield pending.popleft().result()
        finally:  # the file is about to be closed
            wait([future for future in pending if not future.cancel()])


class _SharedPool:
    """Threads for all recordings together, which end when the last recording does."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the collector may close a recording in any thread
        self._n_users = 0

    def fair_share(self) -> int:
        """Ranges that a recording may have under way. With more, it would hold up the others."""
        share = int(_RANGES_A_THREAD * self._n_threads / self._n_users)
        return min(max(2, share), read_ahead.get())

    @contextmanager
    def borrow(self) -> Iterator[ThreadPoolExecutor]:
        with self._lock:
            if not self._n_users:
                self._n_threads = _n_cores()
                self._pool = ThreadPoolExecutor(self._n_threads, "whisper-gpu-audio")
            self._n_users += 1
        try:
            yield self._pool
        finally:
            with self._lock:
                self._n_users -= 1
                if not self._n_users:
                    self._pool.shutdown()


@functools.cache
def _shared_pool(process: int) -> _SharedPool:
    """One for each process, since a fork does not inherit threads."""
    return _SharedPool()


def _n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
