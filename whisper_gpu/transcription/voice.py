"""Voice activity on the engine's device. Blocks that arrive together share one pass."""

import asyncio
import weakref
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from whisper_gpu.audio.vad import CHUNK, CONTEXT, N_HIDDEN, Silero
from whisper_gpu.engine import Engine
from whisper_gpu_kernels import Operations

_PASS_CHUNKS = 8192  # padding included; about 100 MB of activations

# Silero misses much of a quiet voice, most of all over a telephone, so it hears all at full level.
_TARGET_LEVEL = 0.3  # root mean square of the loudest chunk nearby
_LEVEL_REACH = 31  # chunks on either side: 1 s
_MAX_GAIN = 300.0


class Listener:
    """Follows one recording, carrying the network's state from block to block."""

    def __init__(self, engine: Engine) -> None:
        if engine not in _DETECTORS:
            _DETECTORS[engine] = engine.with_memory(lambda: _Detector(engine.ops, engine.device))
        self._engine, self._detector = engine, _DETECTORS[engine]
        self._previous = np.zeros((1, CHUNK), np.float32)
        self._earlier_levels = np.zeros(_LEVEL_REACH, np.float32)
        self._state = self._detector.initial_state

    async def hear(self, chunks: np.ndarray) -> np.ndarray:
        """The probability of speech in each of the next (n, CHUNK) chunks."""
        if not len(chunks):
            return np.empty(0, np.float32)
        answer = asyncio.get_running_loop().create_future()
        request = _Request(self._previous, self._earlier_levels, chunks, self._state, answer)
        self._detector.add(self._engine, request)
        self._previous = chunks[-1:].copy()
        latest = np.concatenate([self._earlier_levels, levels(chunks[-_LEVEL_REACH:])])
        self._earlier_levels = latest[-_LEVEL_REACH:]
        probabilities: np.ndarray
        probabilities, self._state = await answer
        return probabilities


@dataclass
class _Request:
    previous: np.ndarray  # (1, CHUNK)
    earlier_levels: np.ndarray  # (_LEVEL_REACH,); a live block can lie wholly in a pause
    chunks: np.ndarray  # (n, CHUNK)
    state: Tensor
    answer: asyncio.Future[tuple[np.ndarray, Tensor]]  # probabilities, and the state after them


class _Detector:
    """One engine's copy of the network, and the requests that wait for it."""

    def __init__(self, ops: Operations, device: torch.device) -> None:
        self.initial_state = torch.zeros(2, N_HIDDEN, dtype=torch.float32, device=device)
        self._network = Silero(ops, device)
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None

    def add(self, engine: Engine, request: _Request) -> None:
        self._waiting.append(request)
        if self._worker is None:
            self._worker = asyncio.create_task(self._work(engine))

    async def _work(self, engine: Engine) -> None:
        try:
            while self._waiting:
                batch = self._take_batch()
                try:
                    await self._answer(engine, batch)
                except Exception as error:  # it belongs to the recordings, not to this task
                    for request in batch:
                        if not request.answer.done():
                            request.answer.set_exception(error)
        finally:
            self._worker = None

    def _take_batch(self) -> list[_Request]:
        batch: list[_Request] = []
        longest = 0
        while self._waiting:
            longest = max(longest, len(self._waiting[0].chunks))
            if batch and longest * (len(batch) + 1) > _PASS_CHUNKS:
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _answer(self, engine: Engine, batch: list[_Request]) -> None:
        lengths = np.array([len(request.chunks) for request in batch], np.int32)
        firsts = np.cumsum(lengths + 1) - (lengths + 1)
        rows = firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        samples, gains = await asyncio.to_thread(_join, batch, engine.device)  # copies megabytes

        def listen() -> tuple[Tensor, Tensor]:
            uploaded = samples.to(engine.device, non_blocking=True).view(-1)
            chunks = uploaded[CHUNK - CONTEXT :].unfold(0, CONTEXT + CHUNK, CHUNK)
            features = self._network.features(chunks * engine.upload(gains))[engine.upload(rows)]
            states = torch.stack([request.state for request in batch])
            return self._network.probabilities(features, engine.upload(lengths), states), states

        on_device, states = engine.with_memory(listen)
        probabilities = await engine.fetch(on_device)
        for request, row, state in zip(batch, probabilities, states.unbind(), strict=True):
            if not request.answer.cancelled():
                request.answer.set_result((row[: len(request.chunks)].copy(), state))


def _join(batch: list[_Request], device: torch.device) -> tuple[Tensor, np.ndarray]:
    """The requests' chunks end to end, ready to upload, and a gain for each after the first.

    One unused row lies between two requests.
    """
    parts = [part for request in batch for part in (request.previous, request.chunks)]
    shape = (sum(map(len, parts)), CHUNK)
    samples = torch.empty(shape, dtype=torch.float32, pin_memory=device.type == "cuda")
    np.concatenate(parts, out=samples.numpy())
    return samples, np.concatenate([np.pad(_gains(r), (1, 0)) for r in batch])[1:, None]


_DETECTORS: weakref.WeakKeyDictionary[Engine, _Detector] = weakref.WeakKeyDictionary()


def levels(chunks: np.ndarray) -> np.ndarray:
    """The root mean square of each chunk."""
    level: np.ndarray = np.sqrt(np.einsum("ij,ij->i", chunks, chunks) / CHUNK)
    return level


def _gains(request: _Request) -> np.ndarray:
    parts = request.earlier_levels, levels(request.chunks), np.zeros(_LEVEL_REACH, np.float32)
    nearby = sliding_window_view(np.concatenate(parts), 2 * _LEVEL_REACH + 1)
    gains: np.ndarray = _TARGET_LEVEL / nearby.max(1).clip(_TARGET_LEVEL / _MAX_GAIN, _TARGET_LEVEL)
    return gains
