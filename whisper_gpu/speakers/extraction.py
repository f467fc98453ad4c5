"""One channel's audio to embedded pieces of speech, block by block as it is read."""

import asyncio
from typing import NamedTuple

import numpy as np

from whisper_gpu.engine import Engine
from whisper_gpu.errors import ModelError

from .chunks import Chunk, Chunker, Piece, cut_pieces
from .embedding import N_DIMENSIONS, Embedder
from .passes import SharedPasses
from .segmentation import Segmenter
from .weights import Weights

_Embedded = list[tuple[Piece, np.ndarray]]


class Speech(NamedTuple):
    """All that is kept of a channel: 1.5 MB for an hour."""

    pieces: list[Piece]
    embeddings: np.ndarray  # (pieces, N_DIMENSIONS), of length one


class Extractor:
    def __init__(self, engine: Engine, weights: Weights, tasks: asyncio.TaskGroup) -> None:
        self._segmenter, self._embedder = engine.with_memory(
            lambda: engine.shared(Extractor, lambda: _networks(engine, weights))
        )
        self._engine, self._tasks, self._chunker = engine, tasks, Chunker()
        self._segmenting: list[asyncio.Task[asyncio.Task[_Embedded]]] = []
        self._has_ended = asyncio.Event()

    async def add(self, block: np.ndarray, is_last: bool) -> None:
        """Start on the next samples. It waits only while the networks are far behind."""
        await self._segmenter.wait_for_room()
        await self._embedder.wait_for_room()
        if chunks := await asyncio.to_thread(self._chunker.add, block, is_last):
            self._segmenting.append(self._tasks.create_task(self._segment(chunks)))
        if is_last:
            self._has_ended.set()

    async def speech(self) -> Speech:
        """Waits for the last block."""
        await self._has_ended.wait()
        with self._segmenter.hurried(self._engine):
            embedding = [await task for task in self._segmenting]
        with self._embedder.hurried(self._engine):
            embedded = [pair for task in embedding for pair in await task]
        vectors = np.array([vector for _, vector in embedded], np.float32).reshape(-1, N_DIMENSIONS)
        if not np.isfinite(vectors).all():
            raise ModelError("the speaker model gave non-finite numbers: check the audio's level")
        return Speech([piece for piece, _ in embedded], vectors)

    async def _segment(self, chunks: list[Chunk]) -> asyncio.Task[_Embedded]:
        """Gives the task that embeds the chunks' pieces, so that the chunks can be freed."""
        activity = await self._segmenter.run(self._engine, [chunk.samples for chunk in chunks])
        pieces = await asyncio.to_thread(
            lambda: [
                each for pair in zip(chunks, activity, strict=True) for each in cut_pieces(*pair)
            ]
        )
        return self._tasks.create_task(self._embed(pieces))

    async def _embed(self, pieces: list[tuple[Piece, np.ndarray]]) -> _Embedded:
        vectors = await self._embedder.run(self._engine, [samples for _, samples in pieces])
        # A view would keep the whole pass's output, which is pinned memory on a GPU.
        return [(piece, vector.copy()) for (piece, _), vector in zip(pieces, vectors, strict=True)]


def _networks(engine: Engine, weights: Weights) -> tuple[SharedPasses, SharedPasses]:
    kernels = engine.ops if engine.backend == "kernels" else None
    segmenter = Segmenter(weights.segmentation, engine.device, kernels)
    embedder = Embedder(weights.embedding, engine.device)
    return SharedPasses(engine, segmenter.activity), SharedPasses(engine, embedder.embed)
