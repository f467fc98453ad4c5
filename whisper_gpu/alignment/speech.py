"""The speech of one channel, set aside so that parts of it can be heard a second time."""

import asyncio
import tempfile
from bisect import bisect_left, bisect_right
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.errors import AudioError
from whisper_gpu.transcription.speech.excerpt import Excerpt
from whisper_gpu.transcription.timing.thresholds import DETECTOR_LAG

from . import thresholds


class Bursts(NamedTuple):
    """The stretches of speech between pauses, in order. Times are seconds."""

    starts: list[float]
    ends: list[float]


class SavedSpeech:
    """Samples go to a temporary file, since an hour of them would take 230 MB of memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` does it)
        self._writer = ThreadPoolExecutor(1)  # the engine's thread must not wait for a disk
        self._writes: list[Future[int]] = []
        self._parts = [Excerpt.empty().info]

    def add(self, excerpt: Excerpt) -> None:
        """Excerpts come in order. Wait for `written` after the last."""
        samples = np.ascontiguousarray(excerpt.chunks, np.float32)
        self._writes.append(self._writer.submit(self._file.write, samples.data))
        self._parts.append(excerpt.info)

    async def written(self) -> None:
        try:
            for write in self._writes:
                await asyncio.wrap_future(write)
        except OSError as error:
            remedy = "set TMPDIR to a folder with 230 MB free for each hour"
            raise AudioError(f"cannot set the speech aside: {error.strerror}; {remedy}") from error

    @cached_property
    def _info(self) -> np.ndarray:
        return np.concatenate(self._parts)

    @cached_property
    def bursts(self) -> Bursts:
        spoken = self._info[self._info["speaking"]]
        starts, ends = (
            spoken["start"] / SAMPLE_RATE,
            (spoken["start"] + spoken["size"]) / SAMPLE_RATE,
        )
        is_pause = np.r_[starts, np.inf] - np.r_[-np.inf, ends] >= thresholds.SHORTEST_PAUSE
        starts, ends = starts[is_pause[:-1]], ends[is_pause[1:]]
        ends = np.maximum(ends - DETECTOR_LAG, (starts + ends) / 2)
        return Bursts(starts.tolist(), ends.tolist())

    def find(self, start: float, end: float) -> range:
        """The saved chunks between two times on the recording's clock. Long pauses have none."""
        starts = self._info["start"]
        first = bisect_right(starts, start * SAMPLE_RATE - CHUNK)
        return range(first, max(first, bisect_left(starts, end * SAMPLE_RATE)))

    def read(self, chunks: range) -> Excerpt:
        samples = np.empty((len(chunks), CHUNK), np.float32)
        self._file.seek(chunks.start * CHUNK * samples.itemsize)
        self._file.readinto(samples.data)
        return Excerpt(samples, self._info[chunks.start : chunks.stop])

    def close(self) -> None:
        """Nothing waits for it: freeing the file takes long, and a full disk has been reported."""
        for write in self._writes:
            write.cancel()
        with suppress(RuntimeError):  # no thread starts while the program exits
            self._writer.submit(self._file.close)
        self._writer.shutdown(wait=False)
