"""The speech in a recording, as a stream of excerpts that each fit a window."""

import asyncio
from bisect import bisect
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Self

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options

from ..reader import BLOCK
from . import thresholds
from .detector import VoiceDetector
from .excerpt import Excerpt, as_chunks, n_chunks
from .masking import Passage, unmask
from .packer import Packer
from .repeats import RepeatFinder

_MASKED = "the speech from {:.1f} s to {:.1f} s is under a louder sound, so its text may be wrong"
_SKIPPED = (
    "the sound from {:.1f} s to {:.1f} s may hide speech, and was skipped: "
    "to transcribe it, use --vad_filter False"
)


# Blocks that are heard side by side, over all of an engine's recordings: one for this many of the
# windows that it holds. That is 16 on a large GPU, or 66 MB of samples.
_WINDOWS_A_BLOCK = 8
_GROWTH = 4  # blocks ahead for each that has been heard


class _Hearing(NamedTuple):
    samples: np.ndarray  # a block, with any speech under music brought out
    voice: np.ndarray  # the probability of speech in each chunk
    masked: list[Passage]


class SpeechFinder(AsyncIterator[Excerpt]):
    """Yields excerpts, within a `with` block. It hears blocks ahead only while more are asked for.

    Each block is heard on its own, after a lead-in, so no result depends on how many are ahead.
    """

    def __init__(self, engine: Engine, blocks: AsyncIterator[np.ndarray], options: Options) -> None:
        self.warnings: list[str] = []  # complete once the last excerpt has been taken
        self._engine, self._blocks, self._options = engine, blocks, options
        self._at_work: set[SpeechFinder] = engine.shared(SpeechFinder, set)
        self._reading = asyncio.Lock()  # fair, so that the hearings get their blocks in order
        self._lead_in = np.empty((0, CHUNK), np.float32)
        self._hearings: deque[asyncio.Task[_Hearing | None]] = deque()
        self._repeats = RepeatFinder(engine)
        self._packer = Packer(options, pinned=engine.device.type == "cuda")
        self._n_packed = 0  # blocks
        self._has_ended = False
        self._ready: deque[Excerpt] = deque()

    def __enter__(self) -> Self:
        self._at_work.add(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._at_work.remove(self)
        while self._hearings:
            # The fault of a block that nobody asked for is no error, and must not be logged as one.
            self._hearings.pop().cancel()

    async def peek(self, count: int) -> list[Excerpt]:
        """The next excerpts, without taking them. There are fewer only if the speech ends first."""
        while len(self._ready) < count and not self._has_ended:
            if not self._hearings:
                self._hearings.append(asyncio.create_task(self._hear_next()))
            # All that have been heard go on together, so that their windows share an encoder pass.
            heard = [await self._hearings.popleft()]
            while self._hearings and _has_result(self._hearings[0]):
                heard.append(self._hearings.popleft().result())
            blocks = list(filter(None, heard))
            if len(blocks[0].samples) < BLOCK:
                self._ready += self._pack(blocks)
            else:  # this copies megabytes, which would keep the engine's thread from the device
                self._hear_ahead(self._n_packed + len(blocks))
                await self._engine.give_way()
                self._ready += await asyncio.to_thread(self._pack, blocks)
        return list(self._ready)[:count]

    async def __anext__(self) -> Excerpt:
        if not await self.peek(1):
            raise StopAsyncIteration
        return self._ready.popleft()

    def _hear_ahead(self, n_heard: int) -> None:
        """Only a few at first, so that the first text need not wait for them."""
        share = self._engine.capacity // (_WINDOWS_A_BLOCK * len(self._at_work))
        while len(self._hearings) < min(_GROWTH * n_heard, share):
            self._hearings.append(asyncio.create_task(self._hear_next()))

    async def _hear_next(self) -> _Hearing | None:
        """None for a block past the end."""
        engine, options = self._engine, self._options
        async with self._reading:
            await engine.give_way()
            if (block := await anext(self._blocks, None)) is None:
                return None
        detector = VoiceDetector(engine, self._lead_in)
        if len(block) == BLOCK:
            self._lead_in = as_chunks(block)[-n_chunks(thresholds.LEAD_IN) :].copy()
        # The detector answers in the order of asking, which the search for repeats depends on.
        voice = await self._repeats.add_to(await detector.detect(block), block)
        if not options.vad_filter:
            return _Hearing(block, voice, [])
        return _Hearing(*await unmask(engine, block, voice, options.vad_parameters))

    def _pack(self, blocks: list[_Hearing]) -> list[Excerpt]:
        excerpts = []
        for samples, voice, masked in blocks:
            offset = self._n_packed * BLOCK / SAMPLE_RATE
            for start, end, is_speech in masked:
                # A time is in a clip when an odd number of edges come before it.
                if bisect(self._options.clip_timestamps or (0,), offset + (start + end) / 2) % 2:
                    warning = _MASKED if is_speech else _SKIPPED
                    self.warnings.append(warning.format(offset + start, offset + end))
            self._n_packed, self._has_ended = self._n_packed + 1, len(samples) < BLOCK
            excerpts += self._packer.add(samples, voice, last=self._has_ended)
        return excerpts


def _has_result(task: asyncio.Task[Any]) -> bool:
    return task.done() and not task.cancelled() and not task.exception()


def open_window(
    engine: Engine, excerpt: Excerpt, max_width: int, priority: int
) -> AbstractAsyncContextManager[Window]:
    """Wait for a slot, and encode the excerpt followed by silence."""
    return engine.window(excerpt.samples, max_width, priority)
