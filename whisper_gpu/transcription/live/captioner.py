"""When a stream is decoded, and when its words become final."""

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
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription.excerpt import Excerpt, as_chunks, n_chunks
from whisper_gpu.transcription.language import URGENT
from whisper_gpu.transcription.levelling import levelled
from whisper_gpu.transcription.live.inbox import Inbox
from whisper_gpu.transcription.live.language import LanguageWatch
from whisper_gpu.transcription.live.reading import Reader, Reading, single_words
from whisper_gpu.transcription.live.script import LiveUpdate, Script
from whisper_gpu.transcription.live.tape import UNDECIDED, Tape
from whisper_gpu.transcription.packing import best_cut
from whisper_gpu.transcription.safeguards import ExcerptTranscriber
from whisper_gpu.transcription.speech import window_mel
from whisper_gpu.transcription.voice import Listener

# In seconds.
_HEARD_AFTER = 0.9  # a word is final once two decodings agree on it with this much audio after it
_OVERDUE = 2.5  # or with this much, even if they differ
_PAUSE = 0.9  # makes every word final
_PATIENCE = 4.0  # of speech whose decodings are unsound

_WINDOW = N_SAMPLES // CHUNK
_MOST_PENDING = n_chunks(12.0)  # with the tape's context, it fits a window
_SPARED = n_chunks(0.5)  # the newest audio may hold half a word


def live_options(**arguments: Any) -> Options:
    """Check a caller's arguments, refusing those that have no meaning for a live stream."""
    if arguments.get("condition_on_previous_text"):  # parsing it would announce a change of mode
        raise _unsuitable("condition_on_previous_text")
    options = Options.parse(**arguments)
    for name in (
        "mode",
        "audio_track",
        "split_channels",
        "max_duration",
        "prefix",
        "clip_timestamps",
        "vad_filter",
        "without_timestamps",
        "hallucination_silence_threshold",
    ):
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
        self._engine, self._options = engine, options
        self._language = LanguageWatch(engine, options)
        timed = dataclasses.replace(options, word_timestamps=True)
        self._reader = Reader(engine, timed)
        self._transcriber = ExcerptTranscriber(engine, timed)
        self._tape, self._script = Tape(options.vad_parameters), Script(options)
        self._warnings: list[str] = []

    async def run(
        self, inbox: Inbox, interval: float, on_update: Callable[[LiveUpdate], object]
    ) -> Transcript:
        """Each round takes all the audio that has come, so a slow machine makes fewer rounds."""
        clock, last = asyncio.get_running_loop().time, False
        while not last:
            samples, last = await inbox.take(N_SAMPLES)
            # Every stream keeps to the same beat, so their windows share a batch.
            beat = (clock() // interval + 1) * interval
            is_behind = not last and len(samples) == _WINDOW * CHUNK and inbox.seconds > 1
            if update := await self.hear(samples, last=last, is_behind=is_behind):
                on_update(update)
            if not (last or is_behind):
                await asyncio.sleep(beat - clock())
        transcript = self.transcript()
        transcript.warnings[:0] = inbox.warnings
        return transcript

    async def hear(
        self, samples: np.ndarray, *, last: bool = False, is_behind: bool = False
    ) -> LiveUpdate | None:
        """One round. Only the last samples may end inside a chunk."""
        tape, script = self._tape, self._script
        tape.add(samples, await self._listener.hear(as_chunks(samples)))
        while len(tape.pending) > _WINDOW:
            await self._transcribe_up_to(_WINDOW)
        if not is_behind:
            is_open = tape.has_pending_speech or script.provisional
            if last or tape.now - tape.speech_end >= _PAUSE:
                if is_open:
                    await self._conclude()
                script.close_segment()
            elif is_open:
                await self._advance()
        return script.news(tape.now, self._language.code)

    def transcript(self) -> Transcript:
        language, probability = self._language.overall()
        return Transcript(
            text="".join(segment.text for segment in self._script.segments),
            segments=self._script.segments,
            language=language,
            language_probability=probability,
            duration=self._tape.now,
            model=self._engine.name,
            warnings=self._warnings,
        )

    @functools.cached_property
    def _listener(self) -> Listener:
        """Made on first use, since only the engine's thread may use the device."""
        return Listener(self._engine)

    async def _advance(self) -> None:
        """While speech goes on: make final the words that are no longer in doubt."""
        tape, script = self._tape, self._script
        reading = await self._read(is_final=False)
        if reading and reading.is_sound:
            count = self._count_agreed(reading.words)
            script.provisional = reading.words[count:]
            if agreed := reading.words[:count]:
                self._make_final(agreed)
                tape.settle(agreed, agreed[-1].end)
        elif reading and tape.pending.speech_seconds() < _PATIENCE:
            script.provisional = reading.words or script.provisional
        else:
            await self._transcribe_up_to(len(tape.pending) - _SPARED)

    async def _conclude(self) -> None:
        """At a pause: make everything final."""
        tape = self._tape
        is_plain = self._options.task == "transcribe"
        reading = await self._read(is_final=True) if is_plain else None
        until = max(tape.speech_end, tape.now - UNDECIDED)
        if reading and reading.is_sound:
            self._make_final(reading.words)
            tape.settle(reading.words, until)
        else:
            await self._transcribe(tape.pending, until)
        self._script.provisional = []
        self._language.note_pause()
        if not self._language.is_known:  # the context would hold the model to its language
            tape.drop(until)

    def _count_agreed(self, words: list[Segment]) -> int:
        """The last word always waits, since its punctuation depends on the next."""
        if not self._language.is_known or self._options.task == "translate":
            return 0  # a translation's first words depend on the sentence's end
        earlier = [word.text for word in self._script.provisional]
        for index, word in enumerate(words[:-1]):
            is_agreed = word.text in earlier[max(index - 1, 0) : index + 2]
            if self._tape.now - word.end < (_HEARD_AFTER if is_agreed else _OVERDUE):
                return index
        return max(len(words) - 1, 0)

    async def _read(self, *, is_final: bool) -> Reading | None:
        """None if too much is pending to share a window with the context."""
        tape = self._tape
        if len(tape.pending) > _MOST_PENDING:
            return None
        mel = functools.partial(window_mel, self._engine, levelled(tape.audio))
        async with self._engine.window(mel, self._reader.max_width, URGENT) as window:
            language = await self._language.detect(window, tape.audio, is_final=is_final)
            return await self._reader.read(window, tape, language)

    async def _transcribe_up_to(self, latest: int) -> None:
        pending = self._tape.pending
        excerpt = pending[: best_cut(pending, latest // 2, latest, preferred=latest)]
        await self._transcribe(excerpt, excerpt.end)

    async def _transcribe(self, excerpt: Excerpt, until: float) -> None:
        """As a recording would be, with all its safeguards: for a backlog, and for hard speech."""
        if excerpt.speaking.any():
            detect = functools.partial(self._language.detect, excerpt=excerpt, is_final=True)
            outcome = await self._transcriber.transcribe(levelled(excerpt), detect)
            for segment in outcome.segments:
                self._make_final(single_words(self._engine.tokenizer, segment))
            self._warnings += outcome.warnings()
        self._script.provisional = [word for word in self._script.provisional if word.start > until]
        self._tape.drop(until)

    def _make_final(self, words: list[Segment]) -> None:
        for word in words:
            word.language = self._language.code if self._options.multilingual else None
        self._script.add(words, self._tape.now)
