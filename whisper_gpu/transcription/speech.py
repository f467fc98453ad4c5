"""The speech in a recording, as a stream of excerpts that each fit a window."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio import N_SAMPLES, log10_mel, normalise_mel
from whisper_gpu.engine import Engine
from whisper_gpu.options import Options
from whisper_gpu.transcription.excerpt import Excerpt, as_chunks
from whisper_gpu.transcription.packing import Packer
from whisper_gpu.transcription.recording import BLOCK
from whisper_gpu.transcription.voice import Listener


class Speech:
    """Reads no more blocks than the excerpts asked for need."""

    def __init__(self, engine: Engine, blocks: AsyncIterable[np.ndarray], options: Options) -> None:
        self._blocks = aiter(blocks)
        self._listener, self._packer = Listener(engine), Packer(options)
        self._ready: deque[Excerpt] = deque()

    async def peek(self, count: int) -> list[Excerpt]:
        """The next excerpts, without taking them; fewer only when the speech ends first."""
        while len(self._ready) < count and (block := await anext(self._blocks, None)) is not None:
            voice = await self._listener.hear(as_chunks(block))
            if len(block) < BLOCK:
                self._ready += self._packer.add(block, voice, last=True)
            else:  # megabytes are copied, which would keep the engine's thread from the device
                self._ready += await asyncio.to_thread(self._packer.add, block, voice, last=False)
        return list(self._ready)[:count]

    def __aiter__(self) -> AsyncIterator[Excerpt]:
        return self

    async def __anext__(self) -> Excerpt:
        if not await self.peek(1):
            raise StopAsyncIteration
        return self._ready.popleft()


def window_mel(engine: Engine, excerpt: Excerpt) -> Tensor:
    """(n_mels, N_FRAMES): the excerpt followed by silence, normalised by its own maximum."""
    samples = engine.upload(excerpt.samples)
    raw = log10_mel(engine.ops, pad(samples, (0, N_SAMPLES - len(samples))), engine.config.n_mels)
    return normalise_mel(raw, raw.max())
