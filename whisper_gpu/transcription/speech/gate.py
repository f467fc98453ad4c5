"""Which audio goes on to the model: speech, with its padding and its short pauses."""

import math

import numpy as np

from whisper_gpu.options import VadOptions

from . import thresholds
from .excerpt import CHUNK_SECONDS, Excerpt, n_chunks, runs


def speaking_chunks(voice: np.ndarray, vad: VadOptions, was_speaking: bool) -> np.ndarray:
    """Whether each chunk is speech. Between the two thresholds, it is as the chunk before."""
    high, low = vad.threshold, vad.neg_threshold
    low = max(high - thresholds.HYSTERESIS, 0.01) if low is None else low
    states = np.concatenate([[was_speaking], voice >= high])
    is_clear = np.concatenate([[True], (voice >= high) | (voice < low)])
    return states[np.maximum.accumulate(np.arange(len(states)) * is_clear)][1:]


class Gate:
    """Takes audio block by block, and drops the long pauses. Its lengths are in chunks."""

    def __init__(self, vad: VadOptions) -> None:
        self._shortest_pause = n_chunks(vad.min_silence_duration_ms / 1000)
        self._shortest_speech = n_chunks(vad.min_speech_duration_ms / 1000)
        self._padding = math.ceil(vad.speech_pad_ms / 1000 / CHUNK_SECONDS)
        self._near, self._blip = n_chunks(thresholds.NEAR_SPEECH), n_chunks(thresholds.BLIP)
        doubtful = max(vad.threshold - thresholds.DOUBT, thresholds.LEAST_DOUBT)
        self._doubtful = doubtful if vad.neg_threshold is None else vad.neg_threshold
        self._clear = vad.threshold + thresholds.CLEAR_BLIP * (1 - vad.threshold)
        # Whether a chunk is kept depends only on the chunks within this reach of it. So that many
        # are held back until the next block, and as many before those are remembered.
        self._reach = 2 * (self._shortest_pause + self._shortest_speech) + self._padding + 1
        self._reach += self._near + self._blip
        self._held = Excerpt.empty()
        self._before = self._held.info

    def add(self, block: Excerpt, *, last: bool) -> Excerpt:
        """The chunks that are now known to be kept."""
        held = self._held + block
        info, first = np.concatenate([self._before, held.info]), len(self._before)
        n_decided = len(held) if last else max(len(held) - self._reach, 0)
        self._before, self._held = info[: first + n_decided][-self._reach :], held[n_decided:]
        kept = self.kept(self.likely_speech(info["speaking"], info["voice"]))
        return held[:n_decided][kept[first : first + n_decided]]

    def likely_speech(self, speaking: np.ndarray, voice: np.ndarray) -> np.ndarray:
        """A mask of clear speech, and of the blips and doubtful sounds that lie near it."""
        sure, near = np.zeros_like(speaking), np.zeros_like(speaking)
        for start, stop in runs(speaking):
            if stop - start >= self._blip or voice[start:stop].max() >= self._clear:
                sure[start:stop] = True
                if stop - start >= self._shortest_speech:
                    near[max(start - self._near, 0) : stop + self._near] = True
        return sure | (near & (speaking | (voice >= self._doubtful)))

    def kept(self, speech: np.ndarray) -> np.ndarray:
        """A mask of that speech with its short pauses and its padding."""
        bridged = speech.copy()
        for start, stop in runs(~speech):
            if stop - start < self._shortest_pause and start > 0 and stop < len(speech):
                bridged[start:stop] = True
        kept = np.zeros_like(speech)
        for start, stop in runs(bridged):
            if stop - start >= self._shortest_speech:
                # A short pause at either end of the recording stays too, because the detector is
                # least sure of first and last words.
                first = 0 if start < self._shortest_pause else max(start - self._padding, 0)
                is_at_end = len(speech) - stop < self._shortest_pause
                kept[first : None if is_at_end else stop + self._padding] = True
        return kept
