"""The speech in a recording, as a stream of excerpts that each fit a window."""

import asyncio
from bisect import bisect
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE, log10_mel, normalise_mel
from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options

from ..reader import BLOCK
from .detector import VoiceDetector
from .excerpt import Excerpt
from .masking import unmask
from .packer import Packer
from .repeats import RepeatFinder

_MASKED = "the speech from {:.1f} s to {:.1f} s is under a louder sound, so its text may be wrong"
_SKIPPED = (
    "the sound from {:.1f} s to {:.1f} s may hide speech, and was skipped: "
    "to transcribe it, use --vad_filter False"
)


class SpeechFinder(AsyncIterator[Excerpt]):
    """Yields excerpts, and reads no more blocks than those asked for need."""

    def __init__(self, engine: Engine, blocks: AsyncIterator[np.ndarray], options: Options) -> None:
        self.warnings: list[str] = []  # complete once the last excerpt has been taken
        self._engine, self._blocks, self._options = engine, blocks, options
        self._seconds = 0.0  # of the blocks so far
        self._detector, self._packer = VoiceDetector(engine), Packer(options)
        self._repeats = RepeatFinder(engine)
        self._ready: deque[Excerpt] = deque()

    async def peek(self, count: int) -> list[Excerpt]:
        """The next excerpts, without taking them. There are fewer only if the speech ends first."""
        while len(self._ready) < count and (block := await anext(self._blocks, None)) is not None:
            voice = await self._repeats.add_to(await self._detector.detect(block), block)
            if self._options.vad_filter:
                block, voice = await self._unmask(block, voice)
            if len(block) < BLOCK:
                self._ready += self._packer.add(block, voice, last=True)
            else:  # this copies megabytes, which would keep the engine's thread from the device
                self._ready += await asyncio.to_thread(self._packer.add, block, voice, last=False)
        return list(self._ready)[:count]

    async def __anext__(self) -> Excerpt:
        if not await self.peek(1):
            raise StopAsyncIteration
        return self._ready.popleft()

    async def _unmask(self, block: np.ndarray, voice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bring out the next block's speech under music, and warn of it."""
        options, offset = self._options, self._seconds
        self._seconds += len(block) / SAMPLE_RATE
        block, voice, passages = await unmask(self._engine, block, voice, options.vad_parameters)
        for start, end, is_speech in passages:
            # A time is in a clip when an odd number of edges come before it.
            if bisect(options.clip_timestamps or (0,), offset + (start + end) / 2) % 2:
                warning = _MASKED if is_speech else _SKIPPED
                self.warnings.append(warning.format(offset + start, offset + end))
        return block, voice


def open_window(
    engine: Engine, excerpt: Excerpt, max_width: int, priority: int
) -> AbstractAsyncContextManager[Window]:
    """Wait for a slot, and encode the excerpt followed by silence."""

    def mel() -> Tensor:
        samples = pad(engine.upload(excerpt.samples), (0, N_SAMPLES - excerpt.n_samples))
        raw = log10_mel(engine.ops, samples, engine.config.n_mels)
        return normalise_mel(raw, raw.max())

    return engine.window(mel, max_width, priority)
