"""A recording, read block by block without ever blocking the engine's loop."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, Self

import numpy as np

from whisper_gpu.audio import ALL_CHANNELS, SAMPLE_RATE, AudioSource, open_stream
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.engine import Reading
from whisper_gpu.errors import TooLongError
from whisper_gpu.options import Options

from . import heap

# A whole number of mel frames and of voice-activity chunks. The size is fixed so that no result
# depends on how a decoder happens to deliver its samples.
BLOCK = 64 * SAMPLE_RATE
# The blocks that a recording's first windows need keep one place in the readers' queue. If many
# recordings took turns from the start, the device would wait until all had read that much.
_OPENING = 3 * BLOCK


class BlockReader(AsyncIterator[np.ndarray]):
    """Yields blocks of BLOCK samples and then one shorter block, which may be empty.

    A thread reads the next block while the caller works on this one.
    """

    def __init__(
        self,
        audio: AudioSource,
        sample_rate: int | None,
        options: Options,
        channels: slice = ALL_CHANNELS,
    ) -> None:
        self.name = "the audio"  # as messages call it, once it has been opened
        self.duration: float | None = None  # seconds; an estimate until the last block is read
        self.warnings: list[str] = []
        self.notes: list[str] = []
        # Also gets each block, and whether it is the last.
        self.on_block: Callable[[np.ndarray, bool], Awaitable[None]] | None = None
        # Gets each `Excerpt` of speech that is found in the blocks, in parallel mode.
        self.on_speech: Callable[[Any], None] | None = None
        self._n_samples, self._max_duration = 0, options.max_duration
        self._cancelled = threading.Event()
        track = options.audio_track
        self._open = partial(open_stream, audio, sample_rate, track, channels, self._cancelled)
        self._blocks: Blocks | None = None  # only while it is being read
        self._reading = threading.Lock()
        self._next: asyncio.Future[np.ndarray] | None = None
        self._turn = time.monotonic()
        self._finished = False

    @property
    def seconds_read(self) -> float:
        return self._n_samples / SAMPLE_RATE

    async def count_channels(self) -> int:
        def count() -> int:
            with self._open() as stream:
                return stream.n_channels

        return await asyncio.to_thread(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cancelled.set()
        if self._next:
            self._next.cancel()
        if not self._finished:  # a read may be under way, so only a thread can wait to close
            with contextlib.suppress(RuntimeError):  # no thread starts while the program exits
                asyncio.get_running_loop().run_in_executor(None, self._close)

    async def __anext__(self) -> np.ndarray:
        block = await self._next_block()
        if self.on_block:
            await self.on_block(block, len(block) < BLOCK)
        return block

    async def _next_block(self) -> np.ndarray:
        if self._finished:
            raise StopAsyncIteration
        block = await (self._next or self._start_reading())
        self._n_samples += len(block)
        if len(block) < BLOCK:
            self._finished = True
            self.duration = self.seconds_read
        self._next = None if self._finished else self._start_reading()
        return block

    def _start_reading(self) -> asyncio.Future[np.ndarray]:
        read = Reading(self._read)
        read.turn = self._turn if self._n_samples < _OPENING else time.monotonic()
        return asyncio.get_running_loop().run_in_executor(None, read)

    def _read(self) -> np.ndarray:
        """This method and those below run in threads of the loop's pool."""
        with self._reading:
            if self._cancelled.is_set():
                return np.empty(0, np.float32)
            self._blocks = self._blocks or self._decode()
            block = next(self._blocks, np.empty(0, np.float32))
        if len(block) < BLOCK:
            self._close()
        else:
            heap.count_block()
        return block

    def _close(self) -> None:
        with self._reading:
            if self._blocks:
                self._blocks.close()
            # Python 3.12 can keep a closed generator's locals, and that cycle would keep the audio.
            self._blocks = None

    def _decode(self) -> Blocks:
        heap.count_recording()
        parts, missing, n_samples = [np.empty(0, np.float32)], BLOCK, 0
        with self._open() as stream:
            self.name, self.duration = stream.name, stream.duration
            self._check_length(stream.least_duration)
            for samples in stream.blocks():
                if self._cancelled.is_set():
                    return
                n_samples += len(samples)
                self._check_length(n_samples / SAMPLE_RATE)
                while len(samples) >= missing:
                    yield np.concatenate([*parts, samples[:missing]])
                    parts, samples, missing = [], samples[missing:], BLOCK
                parts.append(samples)
                missing -= len(samples)
            self.warnings, self.notes = stream.warnings, stream.notes
        yield np.concatenate(parts)

    def _check_length(self, seconds: float) -> None:
        if (longest := self._max_duration) is not None and seconds > longest:
            raise TooLongError(f"{self.name} is longer than {longest:g} s: split it")
