"""One live stream from top to bottom: when it is decoded, and when its words are committed."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from whisper_gpu.audio import N_SAMPLES
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.engine import Engine
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, VadOptions
from whisper_gpu.transcript import Transcript

from ..speech.detector import VoiceDetector
from ..speech.excerpt import Excerpt, n_chunks
from ..speech.finder import open_window
from ..speech.levelling import levelled
from ..speech.packer import best_cut
from ..tasks import URGENT
from ..window.attempts import DecodingPlan
from ..window.transcribe import WindowContext, transcribe_excerpt
from . import thresholds
from .buffer import SpeechBuffer
from .captions import Captions, LiveUpdate, WordSegment
from .continuation import Continuation, continue_text, split_into_words
from .inbox import Inbox
from .language import LiveLanguage

_WINDOW = N_SAMPLES // CHUNK  # chunks
_FOR_RECORDINGS_ONLY = (
    "mode", "audio_track", "split_channels", "max_duration", "prefix", "clip_timestamps",
    "vad_filter", "without_timestamps", "hallucination_silence_threshold", "diarize",
)  # fmt: skip


def live_options(**arguments: Any) -> Options:
    """Check a caller's arguments, refusing those that have no meaning for a live stream."""
    if arguments.get("condition_on_previous_text"):  # parsing it would announce a change of mode
        raise _unsuitable("condition_on_previous_text")
    options = Options.parse(**arguments)
    for name in _FOR_RECORDINGS_ONLY:
        if getattr(options, name) != getattr(Options, name):
            raise _unsuitable(f"{name}={getattr(options, name)!r}")
    if options.vad_parameters.max_speech_duration_s < VadOptions.max_speech_duration_s:
        raise _unsuitable("max_speech_duration_s")
    return options


def _unsuitable(option: str) -> OptionError:
    return OptionError(f"{option} does not suit live transcription: drop it")


class Captioner:
    """Follows one stream. Its coroutines run on the engine's loop."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self._language = LiveLanguage(engine, options)
        self._plan = DecodingPlan(engine, dataclasses.replace(options, word_timestamps=True))
        self._detector, self._buffer = VoiceDetector(engine), SpeechBuffer(options.vad_parameters)
        self._captions = Captions(options)
        self._is_translation = options.task == "translate"
        self._warnings: list[str] = []

    async def run(
        self, inbox: Inbox, interval: float, on_update: Callable[[LiveUpdate], object]
    ) -> Transcript:
        """Each step takes all the audio that has come, so a slow machine makes fewer steps."""
        clock, last = asyncio.get_running_loop().time, False
        while not last:
            samples, last = await inbox.take(N_SAMPLES)
            # All streams step at multiples of the interval, so that their windows share a batch.
            next_step = (clock() // interval + 1) * interval
            is_full = len(samples) == _WINDOW * CHUNK
            is_behind = not last and is_full and inbox.seconds > thresholds.BACKLOG
            if update := await self.step(samples, last=last, is_behind=is_behind):
                on_update(update)
            if not (last or is_behind):
                await asyncio.sleep(next_step - clock())
        self._plan.counts.log("the live audio")
        transcript = self.transcript()
        transcript.warnings[:0] = inbox.warnings
        return transcript

    async def step(
        self, samples: np.ndarray, *, last: bool = False, is_behind: bool = False
    ) -> LiveUpdate | None:
        """Take in more audio. Only the last samples may end inside a chunk."""
        buffer, captions = self._buffer, self._captions
        buffer.add(samples, await self._detector.detect(samples))
        while len(buffer.pending) > _WINDOW:  # a backlog is worked off in full windows
            await self._transcribe_up_to(_WINDOW)
        if not is_behind:
            has_work = buffer.has_pending_speech or captions.provisional
            if last or buffer.now - buffer.speech_end >= thresholds.PAUSE:
                if has_work:
                    await self._commit_all()
                captions.close_segment()
            elif has_work:
                await self._commit_agreed()
        return captions.take_update(buffer.now, self._language.code)

    def transcript(self) -> Transcript:
        language, probability = self._language.overall()
        return Transcript(
            text="".join(segment.text for segment in self._captions.segments),
            segments=self._captions.segments,
            language=language,
            language_probability=probability,
            duration=self._buffer.now,
            model=self._plan.engine.name,
            warnings=self._warnings,
        )

    async def _commit_agreed(self) -> None:
        """While speech goes on, commit the words that are no longer in doubt."""
        buffer, captions = self._buffer, self._captions
        heard = await self._decode(is_final=False)
        if heard and heard.is_acceptable:
            count = self._count_agreed(heard.words)
            count = captions.speller.count_settled(heard.words[:count], self._language.code)
            captions.provisional = heard.words[count:]
            if agreed := heard.words[:count]:
                captions.commit(agreed, buffer.now, self._language.code)
                buffer.commit(agreed, agreed[-1].end)
        elif heard and buffer.pending.speech_seconds() < thresholds.PATIENCE:
            captions.provisional = heard.words or captions.provisional
        else:
            await self._transcribe_up_to(len(buffer.pending) - n_chunks(thresholds.HELD_BACK))

    def _count_agreed(self, words: list[WordSegment]) -> int:
        """The last word always waits, since its punctuation depends on the next."""
        if not self._language.is_known or self._is_translation:
            return 0  # a translation's first words depend on the end of the sentence
        earlier = [word.text for word in self._captions.provisional]
        for index, word in enumerate(words[:-1]):
            is_agreed = word.text in earlier[max(index - 1, 0) : index + 2]
            delay = thresholds.AGREED_DELAY if is_agreed else thresholds.LONGEST_DELAY
            if self._buffer.now - word.end < delay:
                return index
        return max(len(words) - 1, 0)

    async def _commit_all(self) -> None:
        """At a pause, commit every word."""
        buffer = self._buffer
        heard = None if self._is_translation else await self._decode(is_final=True)
        until = max(buffer.speech_end, buffer.now - thresholds.UNDECIDED)
        if heard and heard.is_acceptable:
            self._captions.commit(heard.words, buffer.now, self._language.code)
            buffer.commit(heard.words, until)
        else:
            await self._transcribe_afresh(buffer.pending, until)
        self._captions.provisional = []
        self._language.note_pause()
        if not self._language.is_known:  # the context would hold the model to its own language
            buffer.drop(until)

    async def _decode(self, *, is_final: bool) -> Continuation | None:
        """None if too much is pending to share a window with the context."""
        plan, buffer = self._plan, self._buffer
        if len(buffer.pending) > n_chunks(thresholds.MOST_PENDING):
            return None
        async with open_window(
            plan.engine, levelled(buffer.audio), plan.max_width, URGENT
        ) as window:
            language = await self._language.detect(window, buffer.audio, is_final=is_final)
            return await continue_text(plan, window, buffer, language)

    async def _transcribe_up_to(self, latest: int) -> None:
        """Transcribe the pending audio afresh, up to the best pause before that chunk."""
        pending = self._buffer.pending
        excerpt = pending[: best_cut(pending, latest // 2, latest, preferred=latest)]
        await self._transcribe_afresh(excerpt, excerpt.end)

    async def _transcribe_afresh(self, excerpt: Excerpt, until: float) -> None:
        """Commit the text that the excerpt would get in a recording, with all the retries."""
        plan, captions = self._plan, self._captions
        if excerpt.speaking.any():
            detect = functools.partial(self._language.detect, excerpt=excerpt, is_final=True)
            text = await transcribe_excerpt(plan, levelled(excerpt), detect, WindowContext())
            words = [word for s in text.segments for word in split_into_words(plan.tokenizer, s)]
            captions.commit(words, self._buffer.now, self._language.code)
            self._warnings += text.warnings()
        captions.provisional = [word for word in captions.provisional if word.start > until]
        self._buffer.drop(until)
