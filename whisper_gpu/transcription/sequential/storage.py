"""A recording kept in a temporary file, and its log-mel as openai-whisper computes it.

That log-mel is normalised by the whole recording's maximum, so no window is known until all the
audio has been read. The file keeps memory flat, and serves pipes as well as files.
"""

import asyncio
import functools
import tempfile
from collections.abc import AsyncIterator

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from whisper_gpu.audio import HOP_LENGTH, N_FRAMES, N_SAMPLES
from whisper_gpu.audio.mel import LOG10_FLOOR, MARGIN, log10_mel, normalise_mel
from whisper_gpu.engine import Engine
from whisper_gpu.errors import AudioError

from ..reader import BlockReader

_IN_MEMORY = 8 * 2**20  # bytes; a recording of up to 2 minutes never reaches the disk
_SAMPLE_BYTES = 4


class StoredAudio(AsyncIterator[np.ndarray]):
    """Iterate over its blocks to fill it, and call `find_maximum`. Then any window can be read."""

    def __init__(self, engine: Engine, reader: BlockReader) -> None:
        self._engine, self._reader = engine, reader
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._n_samples = 0
        self._maximum = LOG10_FLOOR

    def close(self) -> None:
        self._file.close()

    async def __anext__(self) -> np.ndarray:
        block = await anext(self._reader)
        try:
            await asyncio.to_thread(self._file.write, block.data)
        except OSError as error:
            raise AudioError(
                f"sequential mode cannot keep the audio in a temporary file ({error.strerror}): "
                "set TMPDIR to a disk with 230 MB free for each hour"
            ) from error
        self._n_samples += len(block)
        return block

    @property
    def n_frames(self) -> int:
        return self._n_samples // HOP_LENGTH

    async def find_maximum(self) -> None:
        # Frames just past the end still see the last samples.
        for seek in range(0, (self._n_samples + MARGIN) // HOP_LENGTH + 1, N_FRAMES):
            find_peak = functools.partial(self._peak, await self.read(seek))
            peak = await self._engine.fetch(self._engine.with_memory(find_peak))
            self._maximum = max(self._maximum, float(peak[0]))

    async def read(self, seek: int) -> np.ndarray:
        """The samples under the N_FRAMES frames from `seek`, with silence after the recording."""
        return await asyncio.to_thread(self._read, seek * HOP_LENGTH - MARGIN)

    def mel(self, samples: np.ndarray, n_frames: int) -> Tensor:
        """(n_mels, N_FRAMES): the first `n_frames` frames of what `read` gave, then zeros."""
        mel = normalise_mel(self._log10_mel(samples)[:, :n_frames], self._maximum)
        return pad(mel, (0, N_FRAMES - n_frames))

    def _peak(self, samples: np.ndarray) -> Tensor:
        return self._log10_mel(samples).max().view(1)

    def _log10_mel(self, samples: np.ndarray) -> Tensor:
        engine = self._engine
        return log10_mel(engine.ops, engine.upload(samples), engine.config.n_mels, has_margins=True)

    def _read(self, start: int) -> np.ndarray:
        mirrored = max(-start, 0)  # the first frames reach back before the recording
        samples = np.zeros(N_SAMPLES + 2 * MARGIN - mirrored, np.float32)
        self._file.seek(max(start, 0) * _SAMPLE_BYTES)
        self._file.readinto(samples.data)
        return np.pad(samples, (mirrored, 0), "reflect")
