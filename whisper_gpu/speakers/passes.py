"""Passes of a network on the engine's device, which all recordings share.

A pass costs hundreds of launches whatever its size, so rows wait until a pass is full or some
recording has ended. The engine's thread only queues the work: others copy rows and await results.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whisper_gpu.engine import Engine

_ROW_BYTES = 6 << 20  # of activations, for a chunk or a piece
# Rows in a pass. A GPU's passes are padded to one of these, since cuDNN plans again for every new
# shape. A CPU gains nothing from more than the first.
_SIZES = (16, 32, 64, 128, 256)


class _Row(NamedTuple):
    samples: np.ndarray
    answer: asyncio.Future[np.ndarray]


class SharedPasses:
    def __init__(self, engine: Engine, network: Callable[[Tensor], Tensor]) -> None:
        fitting = (size for size in _SIZES if size * _ROW_BYTES <= engine.scratch_bytes)
        self._size = max(fitting, default=_SIZES[0])
        self._network = network
        self._waiting: deque[_Row] = deque()
        self._n_hurried = 0
        self._worker: asyncio.Task[None] | None = None
        self._has_room = asyncio.Event()

    async def run(self, engine: Engine, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The network's output for each row of samples."""
        answers = [asyncio.get_running_loop().create_future() for _ in rows]
        self._waiting += map(_Row, rows, answers)
        self._wake(engine)
        try:
            return await asyncio.gather(*answers)
        except BaseException:
            for answer in answers:
                answer.cancel()
            self._waiting = deque(row for row in self._waiting if not row.answer.done())
            self._has_room.set()
            raise

    async def wait_for_room(self) -> None:
        """Readers wait here, so that the audio that is held stays bounded."""
        while len(self._waiting) > 2 * self._size:
            self._has_room.clear()
            await self._has_room.wait()

    @contextmanager
    def hurried(self, engine: Engine) -> Iterator[None]:
        """Within this, passes run however few rows they have."""
        self._n_hurried += 1
        self._wake(engine)
        try:
            yield
        finally:
            self._n_hurried -= 1

    def _is_due(self) -> bool:
        return len(self._waiting) >= (1 if self._n_hurried else self._size)

    def _wake(self, engine: Engine) -> None:
        if self._is_due() and not self._worker:
            self._worker = asyncio.create_task(self._work(engine))

    async def _work(self, engine: Engine) -> None:
        try:
            while self._is_due():
                batch = [
                    self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))
                ]
                self._has_room.set()
                try:
                    outputs = await self._pass(engine, [row.samples for row in batch])
                except Exception as error:  # it belongs to the recordings, not to this task
                    for row in batch:
                        if not row.answer.done():
                            row.answer.set_exception(error)
                    continue
                for row, output in zip(batch, outputs, strict=False):
                    if not row.answer.done():
                        row.answer.set_result(output)
        finally:
            self._worker = None

    async def _pass(self, engine: Engine, rows: list[np.ndarray]) -> np.ndarray:
        is_cuda = engine.device.type == "cuda"
        if is_cuda:
            rows += rows[-1:] * min(size - len(rows) for size in _SIZES if size >= len(rows))
        joined = await asyncio.to_thread(_join, rows, is_cuda)
        output = engine.with_memory(
            lambda: self._network(joined.to(engine.device, non_blocking=is_cuda))
        )
        return await engine.fetch(output)


def _join(rows: list[np.ndarray], pinned: bool) -> Tensor:
    joined = torch.empty(len(rows), len(rows[0]), dtype=torch.float32, pin_memory=pinned)
    np.stack(rows, out=joined.numpy())
    return joined
