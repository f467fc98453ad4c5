"""Decode ranges of a seekable recording in parallel.

The ranges are fixed, and each is computed from the source alone, so the samples do not depend on
the number of threads.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import soxr

from whisper_gpu.audio.constants import SAMPLE_RATE

Blocks = Generator[np.ndarray, None, None]  # of 16 kHz mono float32 samples

RANGE_SECONDS = 32
READ_AHEAD = 16  # the most ranges of one recording under way at once, 2 MB each when done
_RANGES_A_THREAD = 1.5  # under way at once, so that a thread that ends one finds another
# Read before a range and thrown away: a codec's state and the resampler's filter both need a
# run-up. Whole seconds fall on a sample at any rate.
_LEAD_SECONDS = 1


def decode_ranges(read: Callable[[int, int], np.ndarray], n_frames: int, rate: int) -> Blocks:
    """`read(start, stop)` gives those frames at `rate`, and is called from many threads."""

    def decode(second: int) -> np.ndarray:
        lead = min(second, _LEAD_SECONDS)
        stop = (second + RANGE_SECONDS) * rate + rate // 4  # the filter looks ahead too
        samples = read((second - lead) * rate, min(stop, n_frames))
        if rate != SAMPLE_RATE:
            samples = soxr.resample(samples, rate, SAMPLE_RATE)
        return samples[lead * SAMPLE_RATE : (lead + RANGE_SECONDS) * SAMPLE_RATE]

    starts = range(0, -(-n_frames // rate), RANGE_SECONDS)
    if len(starts) <= 1:
        yield from map(decode, starts)
        return
    pending: deque[Future[np.ndarray]] = deque()
    shared = _shared_pool(os.getpid())
    with shared.borrow() as pool:
        try:
            for second in starts:
                pending.append(pool.submit(decode, second))
                while len(pending) >= shared.fair_share():
                    yield pending.popleft().result()
            while pending:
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
        return min(max(2, int(_RANGES_A_THREAD * self._n_threads / self._n_users)), READ_AHEAD)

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
