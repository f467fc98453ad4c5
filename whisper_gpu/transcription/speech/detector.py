"""Voice activity on the engine's device. Blocks that arrive together share one pass."""

import asyncio
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from whisper_gpu.audio.vad import CHUNK, CONTEXT, N_HIDDEN, Silero
from whisper_gpu.engine import Engine, current_lane

from . import thresholds
from .excerpt import as_chunks, levels, n_chunks

# In one pass, padding included. Every budget has room for the first, and the second is 32 MB.
_PASS_CHUNKS = 8192, 16384
_CHUNK_BYTES = 12_000  # of activations
_NO_CHUNKS = np.empty((0, CHUNK), np.float32)
_REACH = n_chunks(thresholds.DETECTOR_REACH)


class VoiceDetector:
    """Follows one stretch or stream, and carries the network's state from block to block.

    `lead_in` holds the whole chunks before the stretch. They are heard only to settle that state.
    """

    def __init__(self, engine: Engine, lead_in: np.ndarray = _NO_CHUNKS) -> None:
        self._engine, self._lead_in = engine, lead_in
        self._previous = np.zeros((1, CHUNK), np.float32)
        self._earlier_levels = np.zeros(_REACH, np.float32)
        self._state: Tensor | None = None

    async def detect(self, samples: np.ndarray) -> np.ndarray:
        """The probability of speech in each chunk of the next samples."""
        engine, chunks = self._engine, as_chunks(samples)
        if not len(chunks):
            return np.empty(0, np.float32)
        key = _SharedNetwork, current_lane.get()
        network = engine.with_memory(lambda: engine.shared(key, lambda: _SharedNetwork(engine)))
        answer = asyncio.get_running_loop().create_future()
        state = network.initial_state if self._state is None else self._state
        block = _VoiceBlock(
            self._previous, self._earlier_levels, self._lead_in, chunks, state, answer
        )
        network.add(engine, block)
        self._previous, self._lead_in = chunks[-1:].copy(), _NO_CHUNKS
        self._earlier_levels = np.append(self._earlier_levels, levels(chunks[-_REACH:]))[-_REACH:]
        probabilities, self._state = await answer
        return probabilities


@dataclass
class _VoiceBlock:
    previous: np.ndarray  # (1, CHUNK): the chunk before, whose end the network sees too
    earlier_levels: np.ndarray  # (_REACH,); needed since a live block can lie wholly in a pause
    lead_in: np.ndarray  # (k, CHUNK), which get no probabilities
    chunks: np.ndarray  # (n, CHUNK)
    state: Tensor  # (2, N_HIDDEN)
    answer: asyncio.Future[tuple[np.ndarray, Tensor]]  # probabilities, and the state after them

    def __len__(self) -> int:
        return len(self.lead_in) + len(self.chunks)

    def gains(self) -> np.ndarray:
        """For each chunk, the factor that brings the loudest chunk near it up to full level."""
        own = levels(self.lead_in), levels(self.chunks)
        parts = self.earlier_levels, *own, np.zeros(_REACH, np.float32)
        loudest = sliding_window_view(np.concatenate(parts), 2 * _REACH + 1).max(1)
        target = thresholds.DETECTOR_LEVEL
        return target / loudest.clip(target / thresholds.DETECTOR_MAX_GAIN, target)


class _SharedNetwork:
    """The network's copy for one lane of an engine, and the blocks that wait for it."""

    def __init__(self, engine: Engine) -> None:
        self.initial_state = torch.zeros(2, N_HIDDEN, dtype=torch.float32, device=engine.device)
        self._silero = Silero(engine.ops, engine.device)
        self._pass_chunks = np.clip(engine.scratch_bytes // _CHUNK_BYTES, *_PASS_CHUNKS)
        self._waiting: deque[_VoiceBlock] = deque()
        self._worker: asyncio.Task[None] | None = None

    def add(self, engine: Engine, block: _VoiceBlock) -> None:
        self._waiting.append(block)
        self._worker = self._worker or asyncio.create_task(self._work(engine))

    async def _work(self, engine: Engine) -> None:
        try:
            while batch := self._take_batch():
                try:
                    await self._run(engine, batch)
                except Exception as error:  # it belongs to the recordings, not to this task
                    for block in batch:
                        if not block.answer.done():
                            block.answer.set_exception(error)
        finally:
            self._worker = None

    def _take_batch(self) -> list[_VoiceBlock]:
        batch: list[_VoiceBlock] = []
        longest = 0
        while self._waiting:
            longest = max(longest, len(self._waiting[0]))
            if batch and longest * (len(batch) + 1) > self._pass_chunks:
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _run(self, engine: Engine, batch: list[_VoiceBlock]) -> None:
        samples, gains = await asyncio.to_thread(_join, batch, engine.device)  # copies megabytes
        # `rows` picks each block's chunks out of the joined ones, and repeats the last as padding.
        lengths = np.array([len(block) for block in batch], np.int32)
        firsts = np.cumsum(lengths + 1) - (lengths + 1)
        rows = firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)

        def forward() -> tuple[Tensor, Tensor]:
            uploaded = samples.to(engine.device, non_blocking=True).view(-1)
            chunks = uploaded[CHUNK - CONTEXT :].unfold(0, CONTEXT + CHUNK, CHUNK)
            features = self._silero.features(chunks * engine.upload(gains))[engine.upload(rows)]
            states = torch.stack([block.state for block in batch])
            return self._silero.probabilities(features, engine.upload(lengths), states), states

        on_device, states = engine.with_memory(forward)
        probabilities = await engine.fetch(on_device)
        for block, row, state in zip(batch, probabilities, states.unbind(), strict=True):
            if not block.answer.cancelled():
                block.answer.set_result((row[len(block.lead_in) : len(block)].copy(), state))


def _join(batch: list[_VoiceBlock], device: torch.device) -> tuple[Tensor, np.ndarray]:
    """The blocks end to end, each after its previous chunk, and gains from the second row on."""
    parts = [part for block in batch for part in (block.previous, block.lead_in, block.chunks)]
    shape = (sum(map(len, parts)), CHUNK)
    samples = torch.empty(shape, dtype=torch.float32, pin_memory=device.type == "cuda")
    np.concatenate(parts, out=samples.numpy())
    return samples, np.concatenate([np.pad(block.gains(), (1, 0)) for block in batch])[1:, None]
