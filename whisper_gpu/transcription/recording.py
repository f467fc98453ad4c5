"""A recording, read block by block without ever blocking the engine's loop."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Generator
from typing import Self

import numpy as np

from whisper_gpu.audio import ALL_CHANNELS, SAMPLE_RATE, AudioSource, AudioStream
from whisper_gpu.errors import TooLongError
from whisper_gpu.options import Options

# A whole number of mel frames and of voice-activity chunks. The size is fixed so that no result
# depends on how a decoder happens to deliver its samples.
BLOCK = 64 * SAMPLE_RATE


class Recording:
    """Yields blocks of BLOCK samples, then one shorter block, which may be empty."""

    def __init__(
        self,
        audio: AudioSource,
        sample_rate: int | None,
        options: Options,
        channels: slice = ALL_CHANNELS,
    ) -> None:
        self._n_samples = 0
        self.duration: float | None = None  # seconds; an estimate until the last block is read
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._blocks = self._decode(audio, sample_rate, options, channels)
        self._reading = threading.Lock()
        self._next: asyncio.Future[np.ndarray] | None = None
        self._finished = False

    @property
    def seconds_read(self) -> float:
        return self._n_samples / SAMPLE_RATE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._next:
            self._next.cancel()
        if not self._finished:  # a read may be under way, so only a thread can wait to close
            with contextlib.suppress(RuntimeError):  # no thread starts while the program exits
                asyncio.get_running_loop().run_in_executor(None, self._close)

    def __aiter__(self) -> AsyncIterator[np.ndarray]:
        return self

    async def __anext__(self) -> np.ndarray:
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
        return asyncio.get_running_loop().run_in_executor(None, self._read)

    def _read(self) -> np.ndarray:
        with self._reading:
            return next(self._blocks, np.empty(0, np.float32))

    def _close(self) -> None:
        with self._reading:
            self._blocks.close()

    def _decode(
        self, audio: AudioSource, sample_rate: int | None, options: Options, channels: slice
    ) -> Generator[np.ndarray, None, None]:
        parts, missing = [np.empty(0, np.float32)], BLOCK
        n_samples, longest = 0, options.max_duration
        with AudioStream(
            audio, sample_rate, track=options.audio_track, channels=channels
        ) as stream:
            self.duration = stream.duration
            for samples in stream.blocks():
                n_samples += len(samples)
                if longest is not None and n_samples > longest * SAMPLE_RATE:
                    raise TooLongError(f"{stream.name} is longer than {longest:g} s: split it")
                while len(samples) >= missing:
                    yield np.concatenate([*parts, samples[:missing]])
                    parts, samples, missing = [], samples[missing:], BLOCK
                parts.append(samples)
                missing -= len(samples)
            self.warnings, self.notes = stream.warnings, stream.notes
        yield np.concatenate(parts)
