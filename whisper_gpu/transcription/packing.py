"""From voice activity to windows: drop the long pauses, and cut what is left at short ones."""

import math

import numpy as np

from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import Options, VadOptions
from whisper_gpu.transcription import heap
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt, n_chunks, runs
from whisper_gpu.transcription.levelling import levelled
from whisper_gpu.transcription.voice import levels


def _triangle(seconds: float, size: int) -> np.ndarray:
    weights = np.bartlett(n_chunks(seconds) | 1)
    return np.pad(weights / weights.sum(), (size - len(weights)) // 2)


# A cut's score is the share of silence around it, so it favours the long pauses that end
# sentences. The wider triangle tells long pauses apart; alone, it would cut through a short word
# between two. The smaller terms decide between equal pauses, and where there is no pause at all.
_AROUND_CUT = np.mean([_triangle(seconds, n_chunks(2.0) | 1) for seconds in (1.0, 2.0)], axis=0)
_AT_CUT = np.full(3, 1 / 3)
_LOUDNESS_WEIGHT = 0.2
_DISTANCE_WEIGHT = 0.02  # for each second away from the preferred place
_SHORTEST_REST = n_chunks(3.0)  # a window with less gives the model too little context
# Under music, or over a bad line, the detector doubts whole phrases. Near speech they are kept.
_NEAR_SPEECH = n_chunks(4.0)
_DOUBT = 0.4  # how far below the threshold a probability still leaves doubt
_LEAST_DOUBT = 0.05
_BLIP = n_chunks(0.25)  # a breath or a knock passes the threshold briefly, and not by much
_CLEAR = 0.6  # of the way from the threshold to certainty


class Packer:
    """Takes a recording block by block, and gives excerpts that each fit a window."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._vad = options.vad_parameters
        self._gate = Gate(self._vad) if options.vad_filter else None
        self._limit = round(min(self._vad.max_speech_duration_s * SAMPLE_RATE, N_SAMPLES))
        self._position = 0  # samples taken
        self._was_speaking = False
        self._pending = Excerpt.empty()

    def add(self, samples: np.ndarray, voice: np.ndarray, *, last: bool) -> list[Excerpt]:
        """`voice` has a probability for each chunk. Only the last block may end inside one."""
        speaking = speaking_chunks(voice, self._vad, self._was_speaking)
        self._was_speaking = bool(speaking[-1:].any())
        heard = Excerpt.of(samples, self._position, voice, speaking)
        self._position += len(samples)
        if self._gate:
            heard = self._gate.add(heard, last=last)
        self._pending += _inside_clips(heard, self._options.clip_timestamps)
        windows = [levelled(e) for e in self._windows(last) if not self._gate or e.speaking.any()]
        # A window may wait long, and as a slice it would keep the whole block that it came from.
        return windows if last else [Excerpt(heap.set_apart(e.chunks), e.facts) for e in windows]

    def _windows(self, last: bool) -> list[Excerpt]:
        windows = []
        longest = self._limit // CHUNK
        rest = min(_SHORTEST_REST, longest // 2)
        while self._pending.n_samples > self._limit + (0 if last else rest * CHUNK):
            latest = min(longest, len(self._pending) - rest)
            # The last two windows share what is left, so that neither is short of context.
            is_last_cut = last and len(self._pending) <= 3 * longest // 2
            preferred = len(self._pending) // 2 if is_last_cut else latest
            earliest = max(len(self._pending) - longest, rest) if is_last_cut else longest // 2
            cut = best_cut(self._pending, earliest, latest, preferred=preferred)
            windows.append(self._pending[:cut])
            self._pending = self._pending[cut:]
        if last and self._pending:
            windows.append(self._pending)
        return windows


def speaking_chunks(voice: np.ndarray, vad: VadOptions, was_speaking: bool) -> np.ndarray:
    """Between the two thresholds, a chunk takes after the one before it."""
    high, low = vad.threshold, vad.neg_threshold
    low = max(high - 0.15, 0.01) if low is None else low
    states = np.concatenate([[was_speaking], voice >= high])
    is_clear = np.concatenate([[True], (voice >= high) | (voice < low)])
    speaking: np.ndarray = states[np.maximum.accumulate(np.arange(len(states)) * is_clear)]
    return speaking[1:]


class Gate:
    """Lets speech through, with its padding and short pauses.

    A chunk's fate depends only on those within `_reach`, so that many are held back.
    """

    def __init__(self, vad: VadOptions) -> None:
        self._shortest_pause = n_chunks(vad.min_silence_duration_ms / 1000)
        self._shortest_speech = n_chunks(vad.min_speech_duration_ms / 1000)
        self._padding = math.ceil(vad.speech_pad_ms / 1000 / CHUNK_SECONDS)
        low = vad.neg_threshold
        self._doubtful = max(vad.threshold - _DOUBT, _LEAST_DOUBT) if low is None else low
        self._clear = vad.threshold + _CLEAR * (1 - vad.threshold)
        self._reach = 2 * (self._shortest_pause + self._shortest_speech) + self._padding + 1
        self._reach += _NEAR_SPEECH + _BLIP
        self._before = Excerpt.empty().facts  # of the chunks before the held ones
        self._held = Excerpt.empty()

    def add(self, heard: Excerpt, *, last: bool) -> Excerpt:
        held = self._held + heard
        facts = np.concatenate([self._before, held.facts])
        first = len(self._before)
        n_settled = len(held) if last else max(len(held) - self._reach, 0)
        self._before = facts[: first + n_settled][-self._reach :]
        self._held = held[n_settled:]
        kept = self.kept(self.with_doubtful(facts["speaking"], facts["voice"]))
        return held[:n_settled][kept[first : first + n_settled]]

    def with_doubtful(self, speaking: np.ndarray, voice: np.ndarray) -> np.ndarray:
        """Speech, with doubtful sounds and blips counted only where they lie near it."""
        sure, near = np.zeros_like(speaking), np.zeros_like(speaking)
        for start, stop in runs(speaking):
            if stop - start >= _BLIP or voice[start:stop].max() >= self._clear:
                sure[start:stop] = True
                if stop - start >= self._shortest_speech:
                    near[max(start - _NEAR_SPEECH, 0) : stop + _NEAR_SPEECH] = True
        widened: np.ndarray = sure | (near & (speaking | (voice >= self._doubtful)))
        return widened

    def kept(self, speaking: np.ndarray) -> np.ndarray:
        bridged = speaking.copy()
        for start, stop in runs(~speaking):
            if stop - start < self._shortest_pause and start > 0 and stop < len(speaking):
                bridged[start:stop] = True
        kept = np.zeros_like(speaking)
        for start, stop in runs(bridged):
            if stop - start >= self._shortest_speech:
                # A short pause at either end of the recording stays too: the detector is least
                # sure of first and last words.
                first = 0 if start < self._shortest_pause else max(start - self._padding, 0)
                is_at_end = len(speaking) - stop < self._shortest_pause
                kept[first : None if is_at_end else stop + self._padding] = True
        return kept


def _inside_clips(excerpt: Excerpt, clip_timestamps: tuple[float, ...]) -> Excerpt:
    if not clip_timestamps:
        return excerpt
    edges = np.round(np.array(clip_timestamps) * SAMPLE_RATE)
    starts, sizes = excerpt.facts["start"], excerpt.facts["size"]
    # A sample is in a clip when an odd number of edges come before it.
    first_inside = np.searchsorted(edges, starts, side="right") % 2 == 1
    last_inside = np.searchsorted(edges, starts + sizes - 1, side="right") % 2 == 1
    return excerpt[first_inside & last_inside]


def best_cut(excerpt: Excerpt, earliest: int, latest: int, *, preferred: int) -> int:
    """The chunk in a range, both ends included, before which a cut does least harm."""
    reach = len(_AROUND_CUT) // 2
    around = np.arange(earliest - reach, latest + reach + 1).clip(0, len(excerpt) - 1)
    silence = np.convolve(1 - excerpt.voice[around], _AROUND_CUT, "valid")
    loudness = np.convolve(levels(excerpt.chunks[earliest : latest + 1]), _AT_CUT)[1:-1]
    places = np.arange(earliest, latest + 1)
    scores = (
        silence
        - _LOUDNESS_WEIGHT * loudness / (loudness.mean() + 1e-9)
        - _DISTANCE_WEIGHT * CHUNK_SECONDS * np.abs(places - preferred)
    )
    for splice in excerpt.splices:
        scores[places == splice] += 0.5
    return int(places[scores.argmax()])


def halves(excerpt: Excerpt) -> list[Excerpt]:
    cut = best_cut(excerpt, len(excerpt) // 4, 3 * len(excerpt) // 4, preferred=len(excerpt) // 2)
    return [excerpt[:cut], excerpt[cut:]]
