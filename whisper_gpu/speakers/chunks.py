"""A recording as overlapping chunks of 10 s, and each chunk's speech as pieces of one voice.

Chunks start 5 s apart, and each answers only for its middle 5 s, where the network has context on
both sides. Every frame of the recording therefore belongs to exactly one chunk.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE

from . import thresholds
from .embedding import MOST_SAMPLES
from .segmentation import FRAME, FRAME_REACH

CHUNK = 10 * SAMPLE_RATE
FRAME_SECONDS = FRAME / SAMPLE_RATE
PIECE_FRAMES = MOST_SAMPLES // FRAME  # that an embedding hears

_OWN = slice(146, 442)  # the middle of a chunk's 589 frames
_STEP = _OWN.stop - _OWN.start
_OFFSET = (FRAME_REACH - FRAME) // 2  # from a chunk's start to the middle of what frame 0 sees


class Chunk(NamedTuple):
    first_frame: int  # on the recording's clock; negative for the first, which opens with silence
    samples: np.ndarray  # (CHUNK,)


class Piece(NamedTuple):
    """A short stretch of one voice. Frame n starts at sample n * FRAME of the recording."""

    first: int
    stop: int
    n_alone: int  # frames of that voice alone that its embedding hears, at most PIECE_FRAMES


class Chunker:
    """Takes a recording's blocks in order. Chunks of digital silence are left out."""

    def __init__(self) -> None:
        self._samples = np.zeros(_OFFSET + _OWN.start * FRAME, np.float32)
        self._first_frame = -_OWN.start

    def add(self, block: np.ndarray, is_last: bool) -> list[Chunk]:
        samples = np.concatenate([self._samples, block])
        hop = _STEP * FRAME
        if is_last:
            n_chunks = math.ceil((len(samples) - _OFFSET - _OWN.start * FRAME) / hop)
            samples = np.pad(samples, (0, CHUNK))
        else:
            n_chunks = max((len(samples) - CHUNK) // hop + 1, 0)
        chunks = [
            Chunk(self._first_frame + n * _STEP, samples[n * hop : n * hop + CHUNK])
            for n in range(n_chunks)
        ]
        self._samples = samples[n_chunks * hop :].copy()
        self._first_frame += n_chunks * _STEP
        return [chunk for chunk in chunks if chunk.samples.any()]


def cut_pieces(chunk: Chunk, activity: np.ndarray) -> Iterator[tuple[Piece, np.ndarray]]:
    """The pieces in a chunk's middle, each with the PIECE_FRAMES * FRAME samples to embed.

    `activity` is (frames, voices). A short piece borrows from its voice's other speech in the
    chunk, and what is still too short is repeated, so that all pieces can share a batch.
    """
    frames = chunk.samples[_OFFSET:][: len(activity) * FRAME].reshape(-1, FRAME)
    speaks = activity > thresholds.SPEAKS
    is_alone = speaks.sum(1) == 1
    for voice in speaks.T[speaks[_OWN].any(0)]:
        spoken = np.flatnonzero(voice)
        alone = spoken[is_alone[spoken]]
        is_covered = len(alone) * FRAME_SECONDS < thresholds.LEAST_ALONE
        for stretch in _stretches(spoken):
            own = stretch[(stretch >= _OWN.start) & (stretch < _OWN.stop)]
            if not len(own):
                continue
            source = stretch[is_alone[stretch]]
            if len(source) * FRAME_SECONDS < thresholds.RELIABLE:
                source = spoken if is_covered else alone
            n_parts = math.ceil(len(own) * FRAME_SECONDS / thresholds.LONGEST_PIECE)
            edges = [own[n * len(own) // n_parts] for n in range(n_parts)] + [own[-1] + 1]
            for first, stop in pairwise(edges):
                middle = source.searchsorted((first + stop) // 2)
                begin = max(min(middle - PIECE_FRAMES // 2, len(source) - PIECE_FRAMES), 0)
                heard = source[begin : begin + PIECE_FRAMES]
                span = chunk.first_frame + int(first), chunk.first_frame + int(stop)
                piece = Piece(*span, 0 if is_covered else len(heard))
                yield piece, frames[np.resize(heard, PIECE_FRAMES)].ravel()


def _stretches(frames: np.ndarray) -> list[np.ndarray]:
    return np.split(frames, 1 + np.flatnonzero(np.diff(frames) * FRAME_SECONDS > thresholds.PAUSE))
