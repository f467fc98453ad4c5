"""The speech in a recording, as a stream of excerpts that each fit a window."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio import N_SAMPLES, log10_mel, normalise_mel
from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options

from ..reader import BLOCK
from .detector import VoiceDetector
from .excerpt import Excerpt
from .packer import Packer


class SpeechFinder(AsyncIterator[Excerpt]):
    """Yields excerpts, and reads no more blocks than those asked for need."""

    def __init__(self, engine: Engine, blocks: AsyncIterator[np.ndarray], options: Options) -> None:
        self._blocks = blocks
        self._detector, self._packer = VoiceDetector(engine), Packer(options)
        self._ready: deque[Excerpt] = deque()

    async def peek(self, count: int) -> list[Excerpt]:
        """The next excerpts, without taking them. There are fewer only if the speech ends first."""
        while len(self._ready) < count and (block := await anext(self._blocks, None)) is not None:
            voice = await self._detector.detect(block)
            if len(block) < BLOCK:
                self._ready += self._packer.add(block, voice, last=True)
            else:  # this copies megabytes, which would keep the engine's thread from the device
                self._ready += await asyncio.to_thread(self._packer.add, block, voice, last=False)
        return list(self._ready)[:count]

    async def __anext__(self) -> Excerpt:
        if not await self.peek(1):
            raise StopAsyncIteration
        return self._ready.popleft()


def open_window(
    engine: Engine, excerpt: Excerpt, max_width: int, priority: int
) -> AbstractAsyncContextManager[Window]:
    """Wait for a slot, and encode the excerpt followed by silence."""

    def mel() -> Tensor:
        samples = pad(engine.upload(excerpt.samples), (0, N_SAMPLES - excerpt.n_samples))
        raw = log10_mel(engine.ops, samples, engine.config.n_mels)
        return normalise_mel(raw, raw.max())

    return engine.window(mel, max_width, priority)
