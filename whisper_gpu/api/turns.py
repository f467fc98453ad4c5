"""When a call that came by itself, as a server's requests do, may start, and in which lane.

A recording that is being read holds some megabytes, so only enough are read to fill the batch.
Each waits only for others of about its own length: a voicemail is never behind a film.
"""

import asyncio
import math
import threading
from typing import TypeVar

from whisper_gpu.api.engines import Work
from whisper_gpu.api.jobs import BYTES_A_WINDOW, PreparedInput, size_of
from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE, AudioStream
from whisper_gpu.engine import Engine, Lane

T = TypeVar("T")

_CLIP_WINDOWS = 2  # the most that a clip has
_SURELY_A_CLIP = 100_000  # bytes, or a minute at 13 kb/s; such a file is not opened twice
_FEWEST_PLACES = 4  # for any length, so that the decoding of audio keeps ahead of the device


def in_turn(work: Work[T], request: PreparedInput, most_windows: float = math.inf) -> Work[T]:
    """`most_windows` is for work that needs only the start of its recording."""

    async def run(engine: Engine) -> T:
        with engine.lane(Lane.CLIP):
            windows = min(await _estimate_windows(request), most_windows)
        n = 0 if windows <= _CLIP_WINDOWS else int(math.log2(windows))
        # Recordings that have from 2**n to 2**(n + 1) windows share these places.
        n_places = _n_places(n, engine.capacity)
        async with engine.shared((in_turn, n), lambda: asyncio.Semaphore(n_places)):
            with engine.lane(Lane.LONG if n else Lane.CLIP):
                return await work(engine)

    return run


def _n_places(n: int, capacity: int) -> int:
    """One lot is read while another is on the device."""
    return max(2 * capacity >> n, _FEWEST_PLACES)


async def _estimate_windows(request: PreparedInput) -> float:
    audio, options, size = request.audio, request.options, size_of(request.audio)
    if size <= _SURELY_A_CLIP:
        return 1

    def read_header() -> float:
        track = options.audio_track
        with AudioStream(audio, request.sample_rate, track=track, cancelled=left) as stream:
            if stream.least_duration > (options.max_duration or math.inf):
                return 0  # it will be refused, and need not wait for that
            if stream.duration is None:  # as in what a browser records
                return size / BYTES_A_WINDOW
            return stream.duration * SAMPLE_RATE / N_SAMPLES

    left = threading.Event()
    try:
        return await asyncio.to_thread(read_header)
    finally:
        left.set()
