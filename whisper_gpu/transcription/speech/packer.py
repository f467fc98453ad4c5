"""From voice activity to windows: drop the long pauses, cut at short ones, and level the rest."""

from functools import partial

import numpy as np

from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import Options

from .. import heap
from . import thresholds
from .excerpt import CHUNK_SECONDS, Excerpt, levels, n_chunks
from .gate import Gate, speaking_chunks
from .levelling import levelled


class Packer:
    """Takes a recording block by block, and gives excerpts that each fit a window."""

    def __init__(self, options: Options, *, pinned: bool = False) -> None:
        """Windows in `pinned` memory go to a GPU without a copy on the engine's thread."""
        self._set_apart = partial(heap.set_apart, pinned=pinned)
        self._vad, self._clip_timestamps = options.vad_parameters, options.clip_timestamps
        self._gate = Gate(self._vad) if options.vad_filter else None
        self._max_samples = round(min(self._vad.max_speech_duration_s * SAMPLE_RATE, N_SAMPLES))
        self._position = 0  # samples taken
        self._was_speaking = False
        self._pending = Excerpt.empty()

    def add(self, samples: np.ndarray, voice: np.ndarray, *, last: bool) -> list[Excerpt]:
        """`voice` has a probability for each chunk. Only the last block may end inside a chunk."""
        speaking = speaking_chunks(voice, self._vad, self._was_speaking)
        block = Excerpt.of(samples, self._position, voice, speaking)
        self._was_speaking = bool(speaking[-1:].any())
        self._position += len(samples)
        kept = self._gate.add(block, last=last) if self._gate else block
        self._pending += _inside_clips(kept, self._clip_timestamps)
        windows = [levelled(e) for e in self._cut(last) if not self._gate or e.speaking.any()]
        # A window may wait long, and as a slice it would keep the whole block that it came from.
        return windows if last else [Excerpt(self._set_apart(e.chunks), e.info) for e in windows]

    def _cut(self, last: bool) -> list[Excerpt]:
        """Take windows off the pending audio. Lengths are in chunks."""
        windows = []
        longest = self._max_samples // CHUNK
        shortest = min(n_chunks(thresholds.SHORTEST_WINDOW), longest // 2)
        while self._pending.n_samples > self._max_samples + (0 if last else shortest * CHUNK):
            length = len(self._pending)
            preferred = latest = min(longest, length - shortest)
            earliest = longest // 2
            if last and length <= 3 * longest // 2:
                # The last two windows share what is left, so that neither is short of context.
                earliest, preferred = max(length - longest, shortest), length // 2
            cut = best_cut(self._pending, earliest, latest, preferred=preferred)
            windows.append(self._pending[:cut])
            self._pending = self._pending[cut:]
        return [*windows, self._pending] if last and self._pending else windows


def _inside_clips(excerpt: Excerpt, clip_timestamps: tuple[float, ...]) -> Excerpt:
    if not clip_timestamps:
        return excerpt
    edges = np.round(np.array(clip_timestamps) * SAMPLE_RATE)
    starts, sizes = excerpt.info["start"], excerpt.info["size"]
    # A sample is in a clip when an odd number of edges come before it.
    first_inside = np.searchsorted(edges, starts, side="right") % 2 == 1
    last_inside = np.searchsorted(edges, starts + sizes - 1, side="right") % 2 == 1
    return excerpt[first_inside & last_inside]


def _triangle(seconds: float) -> np.ndarray:
    """Weights that sum to 1 and peak in the middle, padded to the widest span."""
    weights = np.bartlett(n_chunks(seconds) | 1)
    size = n_chunks(max(thresholds.CUT_SPANS)) | 1
    return np.pad(weights / weights.sum(), (size - len(weights)) // 2)


_AROUND_CUT = np.mean([_triangle(seconds) for seconds in thresholds.CUT_SPANS], axis=0)


def best_cut(excerpt: Excerpt, earliest: int, latest: int, *, preferred: int) -> int:
    """The chunk in a range, both ends included, before which a cut does least harm."""
    reach = len(_AROUND_CUT) // 2
    around = np.arange(earliest - reach, latest + reach + 1).clip(0, len(excerpt) - 1)
    silence = np.convolve(1 - excerpt.voice[around], _AROUND_CUT, "valid")
    loudness = np.convolve(levels(excerpt.chunks[earliest : latest + 1]), np.full(3, 1 / 3))[1:-1]
    places = np.arange(earliest, latest + 1)
    scores = (
        silence
        - thresholds.CUT_LOUDNESS_COST * loudness / (loudness.mean() + 1e-9)
        - thresholds.CUT_DISTANCE_COST * CHUNK_SECONDS * np.abs(places - preferred)
        + thresholds.CUT_SPLICE_BONUS * np.isin(places, excerpt.splices)
    )
    return int(places[scores.argmax()])


def halves(excerpt: Excerpt) -> list[Excerpt]:
    cut = best_cut(excerpt, len(excerpt) // 4, 3 * len(excerpt) // 4, preferred=len(excerpt) // 2)
    return [excerpt[:cut], excerpt[cut:]]
