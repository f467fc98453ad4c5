"""Decode ranges of a seekable recording in parallel.

The ranges are fixed, and each is computed from the source alone, so the samples do not depend on
the number of threads.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import soxr

from whisper_gpu.audio.constants import SAMPLE_RATE

Blocks = Generator[np.ndarray, None, None]  # of 16 kHz mono float32 samples

RANGE_SECONDS = 32
READ_AHEAD = 8  # ranges of one recording under way at once, 2 MB each when done
# Read before a range and thrown away: a codec's state and the resampler's filter both need a
# run-up. Whole seconds fall on a sample at any rate.
_LEAD_SECONDS = 1


def decode_ranges(read: Callable[[int, int], np.ndarray], n_frames: int, rate: int) -> Blocks:
    """`read(start, stop)` gives those frames in mono at `rate`, and is called from many threads."""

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
    try:
        for second in starts:
            pending.append(_pool(os.getpid()).submit(decode, second))
            if len(pending) == READ_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork does not inherit threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="whisper-gpu-audio")
