"""Audio taken from a recording, perhaps with its long pauses spliced out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from whisper_gpu.audio import HOP_LENGTH, SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK

CHUNK_SECONDS = CHUNK / SAMPLE_RATE

_CHUNK_INFO = np.dtype(
    [
        ("start", np.int64),  # on the recording's clock, in samples
        ("size", np.int32),  # CHUNK samples, except in the recording's last chunk
        ("voice", np.float32),  # the probability of speech
        ("speaking", np.bool_),  # whether that probability counts as speech
    ],
    align=True,
)


def n_chunks(seconds: float) -> int:
    return round(seconds / CHUNK_SECONDS)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each run of True."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def as_chunks(samples: np.ndarray) -> np.ndarray:
    """(n, CHUNK), with the last chunk filled up with silence."""
    if padding := -len(samples) % CHUNK:
        samples = np.concatenate([samples, np.zeros(padding, np.float32)])
    return samples.reshape(-1, CHUNK)


def levels(chunks: np.ndarray) -> np.ndarray:
    """The root mean square of each chunk."""
    return np.sqrt(np.einsum("ij,ij->i", chunks, chunks) / CHUNK)


@dataclass(frozen=True)
class Excerpt:
    """A sequence of 32 ms chunks, which can be sliced, masked and joined.

    There are two clocks. The excerpt's own, which the model sees, runs from its first chunk
    without gaps. `start`, `end` and `seek` are on the recording's clock.
    """

    chunks: np.ndarray  # (n, CHUNK) samples
    info: np.ndarray  # (n,) of _CHUNK_INFO

    @classmethod
    def of(
        cls, samples: np.ndarray, start: int, voice: np.ndarray, speaking: np.ndarray
    ) -> "Excerpt":
        offsets = np.arange(0, len(samples), CHUNK)
        info = np.empty(len(offsets), _CHUNK_INFO)
        info["start"], info["size"] = start + offsets, np.minimum(len(samples) - offsets, CHUNK)
        info["voice"], info["speaking"] = voice, speaking
        return cls(as_chunks(samples), info)

    @classmethod
    def empty(cls) -> "Excerpt":
        return cls(np.empty((0, CHUNK), np.float32), np.empty(0, _CHUNK_INFO))

    def __len__(self) -> int:
        return len(self.info)

    def __getitem__(self, which: slice | np.ndarray) -> "Excerpt":
        if isinstance(which, np.ndarray) and which.all():
            return self
        return Excerpt(self.chunks[which], self.info[which])

    def __add__(self, later: "Excerpt") -> "Excerpt":
        if not self or not later:
            return self or later
        chunks = np.concatenate([self.chunks, later.chunks])
        return Excerpt(chunks, np.concatenate([self.info, later.info]))

    @property
    def voice(self) -> np.ndarray:
        return self.info["voice"]

    @property
    def speaking(self) -> np.ndarray:
        return self.info["speaking"]

    @cached_property
    def n_samples(self) -> int:
        return int(self.info["size"].sum())

    @property
    def n_frames(self) -> int:
        """Mel frames; at least the two that make one frame of the encoder."""
        return max(self.n_samples // HOP_LENGTH, 2)

    @property
    def samples(self) -> np.ndarray:
        return self.chunks.reshape(-1)[: self.n_samples]

    @property
    def duration(self) -> float:
        return self.n_samples / SAMPLE_RATE

    @property
    def start(self) -> float:
        return int(self.info["start"][0]) / SAMPLE_RATE

    @property
    def end(self) -> float:
        return int(self.info["start"][-1] + self.info["size"][-1]) / SAMPLE_RATE

    @property
    def seek(self) -> int:
        """The first mel frame."""
        return int(self.info["start"][0]) // HOP_LENGTH

    @cached_property
    def splices(self) -> list[int]:
        """The chunks that do not follow on from the one before."""
        return [int(i) + 1 for i in np.flatnonzero(np.diff(self.info["start"]) != CHUNK)]

    def pieces(self) -> list["Excerpt"]:
        """The unbroken stretches between the splices."""
        return [self[first:stop] for first, stop in pairwise([0, *self.splices, len(self)])]

    def speech_seconds(self, start: float = 0.0, end: float | None = None) -> float:
        """How much speech lies between two times on the excerpt's own clock."""
        chunks = slice(n_chunks(max(start, 0)), None if end is None else n_chunks(end))
        return int(np.count_nonzero(self.speaking[chunks])) * CHUNK_SECONDS

    def middle_of_speech(self, start: float, end: float) -> float:
        """When half the speech between two times is over. Without speech, it is their middle."""
        first = n_chunks(start)
        spoken = np.flatnonzero(self.speaking[first : n_chunks(end)])
        if not len(spoken):
            return (start + end) / 2
        return (first + int(spoken[len(spoken) // 2]) + 0.5) * CHUNK_SECONDS
