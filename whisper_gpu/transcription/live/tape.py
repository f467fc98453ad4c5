"""The latest speech: first some whose text is final, as context, and then the rest."""

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import VadOptions
from whisper_gpu.results import Segment
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt, n_chunks
from whisper_gpu.transcription.live.script import best_break
from whisper_gpu.transcription.packing import Gate, speaking_chunks

_MOST_CONTEXT = n_chunks(16.0)
_MOST_CONTEXT_TOKENS = 112  # leaves room for a full prompt and as many tokens again
UNDECIDED = 0.3  # seconds for which a sound may still turn out to be speech
_LONGEST_GAP = n_chunks(60.0)  # beyond every span that the gate's settings can name


class Tape:
    """Long pauses are spliced out as they pass, so it stays short."""

    def __init__(self, vad: VadOptions) -> None:
        self.audio = Excerpt.empty()
        self.context: list[Segment] = []  # the final words on the tape, one in each
        self.n_heard = 0  # samples
        self.speech_end = 0.0  # seconds on the stream's clock
        self._vad, self._gate = vad, Gate(vad)
        self._n_held = n_chunks(UNDECIDED + (vad.speech_pad_ms + vad.min_speech_duration_ms) / 1e3)
        self._settled = 0.0  # seconds on the stream's clock; all text before it is final
        self._spoken_until = 0.0  # like `speech_end`, without doubtful sounds

    @property
    def now(self) -> float:
        return self.n_heard / SAMPLE_RATE

    @property
    def n_settled(self) -> int:
        """The chunks of context."""
        return self._chunk_at(self._settled)

    @property
    def pending(self) -> Excerpt:
        return self.audio[self.n_settled :]

    @property
    def has_pending_speech(self) -> bool:
        return self._spoken_until > self._settled

    def add(self, samples: np.ndarray, voice: np.ndarray) -> None:
        """`voice` has a probability for each chunk. Only the last block may end inside one."""
        if not len(samples):
            return
        speaking = speaking_chunks(voice, self._vad, bool(self.audio.speaking[-1:].any()))
        audio = self.audio = self.audio + Excerpt.of(samples, self.n_heard, voice, speaking)
        self.n_heard += len(samples)

        # The gate must see the pauses at their true length.
        starts = audio.facts["start"]
        places = np.cumsum((np.diff(starts, prepend=starts[0]) // CHUNK).clip(max=_LONGEST_GAP))
        unspliced = np.zeros(places[-1] + 1, audio.facts.dtype)
        unspliced[places] = audio.facts
        speech = self._gate.with_doubtful(unspliced["speaking"], unspliced["voice"])
        kept = self._gate.kept(speech)[places]
        speech = speech[places] & kept
        ends = (starts + audio.facts["size"]) / SAMPLE_RATE
        self.speech_end = float(ends[speech].max(initial=0))
        self._spoken_until = float(ends[speech & audio.speaking].max(initial=0))
        kept[: self.n_settled] = kept[-self._n_held :] = True
        self.audio = audio[kept]

    def settle(self, words: list[Segment], until: float) -> None:
        """Take the final words of the audio before a time."""
        self.context += words
        self._settled = max(until, self._settled)
        while (
            self.n_settled > _MOST_CONTEXT
            or sum(len(word.tokens) for word in self.context) > _MOST_CONTEXT_TOKENS
        ):
            self._shorten_context()

    def drop(self, until: float) -> None:
        """Forget the context, and the audio before a time."""
        self._settled = max(until, self._settled)
        self.context, self.audio = [], self.pending

    def _shorten_context(self) -> None:
        """Cut at the best pause among the middle words."""
        if (count := len(self.context)) < 2:
            self.drop(self._settled)
            return
        cut = best_break(self.context, count // 4, 2 * count // 3 + 1)
        middle = (self.context[cut - 1].end + self.context[cut].start) / 2
        self.context, self.audio = self.context[cut:], self.audio[self._chunk_at(middle) :]

    def _chunk_at(self, time: float) -> int:
        nearest = (time - CHUNK_SECONDS / 2) * SAMPLE_RATE
        return int(np.searchsorted(self.audio.facts["start"], nearest))
