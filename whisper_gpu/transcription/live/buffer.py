"""A stream's latest speech: first some that is committed, as context, and then the pending rest."""

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import VadOptions

from ..speech.excerpt import CHUNK_SECONDS, Excerpt, n_chunks
from ..speech.gate import Gate, speaking_chunks
from . import thresholds
from .captions import WordSegment, best_break

_LONGEST_GAP = n_chunks(60.0)  # longer than any pause that the gate's settings can name


class SpeechBuffer:
    """Splices out long pauses as they pass. Its times are seconds on the stream's clock."""

    def __init__(self, vad: VadOptions) -> None:
        self.audio = Excerpt.empty()
        self.context: list[WordSegment] = []  # the committed words in that audio
        self.speech_end = 0.0  # of the latest speech, doubtful sounds included
        self._clear_speech_end = 0.0
        self._committed_until = 0.0
        self._n_samples = 0  # since the stream began
        self._vad, self._gate = vad, Gate(vad)
        margin = (vad.speech_pad_ms + vad.min_speech_duration_ms) / 1000
        self._n_undecided = n_chunks(thresholds.UNDECIDED + margin)

    @property
    def now(self) -> float:
        return self._n_samples / SAMPLE_RATE

    @property
    def n_committed(self) -> int:
        """The chunks of context."""
        return self._chunk_at(self._committed_until)

    @property
    def pending(self) -> Excerpt:
        return self.audio[self.n_committed :]

    @property
    def has_pending_speech(self) -> bool:
        return self._clear_speech_end > self._committed_until

    def add(self, samples: np.ndarray, voice: np.ndarray) -> None:
        """`voice` has a probability for each chunk. Only the last block may end inside a chunk."""
        if not len(samples):
            return
        speaking = speaking_chunks(voice, self._vad, bool(self.audio.speaking[-1:].any()))
        audio = self.audio = self.audio + Excerpt.of(samples, self._n_samples, voice, speaking)
        self._n_samples += len(samples)

        # The gate must see the pauses at their true length, so silence is put back at the splices.
        starts = audio.info["start"]
        places = np.cumsum((np.diff(starts, prepend=starts[0]) // CHUNK).clip(max=_LONGEST_GAP))
        unspliced = np.zeros(places[-1] + 1, audio.info.dtype)
        unspliced[places] = audio.info
        speech = self._gate.likely_speech(unspliced["speaking"], unspliced["voice"])
        kept = self._gate.kept(speech)[places]
        speech = speech[places] & kept
        ends = (starts + audio.info["size"]) / SAMPLE_RATE
        self.speech_end = float(ends[speech].max(initial=0))
        self._clear_speech_end = float(ends[speech & audio.speaking].max(initial=0))
        kept[: self.n_committed] = kept[-self._n_undecided :] = True
        self.audio = audio[kept]

    def commit(self, words: list[WordSegment], until: float) -> None:
        """Make the audio before a time, with its words, part of the context."""
        self.context += words
        self._committed_until = max(until, self._committed_until)
        while (
            self.n_committed > n_chunks(thresholds.MOST_CONTEXT)
            or sum(len(word.tokens) for word in self.context) > thresholds.MOST_CONTEXT_TOKENS
        ):
            if (count := len(self.context)) < 2:
                self.drop(until)
            else:  # forget what comes before the best pause among the middle words
                cut = best_break(self.context, count // 4, 2 * count // 3 + 1)
                middle = (self.context[cut - 1].end + self.context[cut].start) / 2
                self.context, self.audio = self.context[cut:], self.audio[self._chunk_at(middle) :]

    def drop(self, until: float) -> None:
        """Forget the context, and the audio before a time."""
        self._committed_until = max(until, self._committed_until)
        self.context, self.audio = [], self.pending

    def _chunk_at(self, time: float) -> int:
        nearest = (time - CHUNK_SECONDS / 2) * SAMPLE_RATE
        return int(np.searchsorted(self.audio.info["start"], nearest))
