"""Parallel mode: every window of speech goes to the engine as soon as it has been read."""

import asyncio
import weakref
from functools import partial

from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options
from whisper_gpu.transcription.draft import Draft
from whisper_gpu.transcription.excerpt import Excerpt
from whisper_gpu.transcription.language import (
    DETECTION_WINDOWS,
    Tally,
    detect_in_excerpts,
    detect_in_window,
    split_by_language,
)
from whisper_gpu.transcription.plain import Link
from whisper_gpu.transcription.recording import Recording
from whisper_gpu.transcription.safeguards import ExcerptTranscriber, Language, Outcome
from whisper_gpu.transcription.speech import Speech
from whisper_gpu.transcription.tasks import task_group, together

_MOST_READ_AHEAD = 160  # windows: a GPU's full batch and a quarter more, 310 MB of samples

# One allowance for all of an engine's recordings, so memory does not grow with their number.
_READ_AHEAD: weakref.WeakKeyDictionary[Engine, asyncio.Semaphore] = weakref.WeakKeyDictionary()


class ParallelRun:
    def __init__(
        self, engine: Engine, recording: Recording, options: Options, draft: Draft
    ) -> None:
        self._engine, self._options, self._draft = engine, options, draft
        self._transcriber = ExcerptTranscriber(engine, options)
        self._speech = Speech(engine, recording, options)
        self._tally = Tally()
        # Each excerpt's end and task, in order; None after the last.
        self._started: asyncio.Queue[tuple[float, asyncio.Task[Outcome]] | None] = asyncio.Queue()

    async def run(self) -> None:
        try:
            async with task_group() as group:
                group.create_task(self._write_in_order())
                await self._start_all(group)
        finally:
            del self._started  # its cancelled tasks lead back here, and would keep their audio
        if probabilities := self._tally.probabilities():
            self._draft.set_language(probabilities)

    async def _start_all(self, group: asyncio.TaskGroup) -> None:
        engine = self._engine
        if engine not in _READ_AHEAD:
            _READ_AHEAD[engine] = asyncio.Semaphore(min(2 * engine.capacity, _MOST_READ_AHEAD))
        read_ahead = _READ_AHEAD[engine]
        language, link = await self._language(), None
        async for excerpt in self._speech:
            # A first window has a place of its own, or it would queue behind long recordings.
            place = read_ahead if link else asyncio.Semaphore()
            await place.acquire()
            link = Link.after(link)
            try:
                task = group.create_task(self._transcribe(excerpt, language, link))
            except RuntimeError:  # the group is already shutting down
                place.release()
                raise
            task.add_done_callback(partial(_release, place))
            self._started.put_nowait((excerpt.end, task))
        self._started.put_nowait(None)

    async def _language(self) -> Language | None:
        """None when each stretch of speech has its own."""
        if self._draft.language or self._options.multilingual:
            return self._draft.language
        excerpts = await self._speech.peek(DETECTION_WINDOWS)
        if len(excerpts) <= 1:  # a clip is then encoded only once
            return self._detect_in_window
        probabilities = await detect_in_excerpts(self._engine, excerpts, self._options)
        return self._draft.set_language(probabilities)

    async def _detect_in_window(self, window: Window) -> str:
        return self._draft.set_language(await detect_in_window(window, self._options))

    async def _transcribe(self, excerpt: Excerpt, language: Language | None, link: Link) -> Outcome:
        is_first = link.before is None
        if language is not None:
            return await self._transcriber.transcribe(
                excerpt, language, is_first=is_first, link=link
            )
        stretches = await split_by_language(self._engine, excerpt, self._options, self._tally)
        outcomes = await together(
            self._transcriber.transcribe(stretch, code, is_first=is_first and index == 0)
            for index, (stretch, code) in enumerate(stretches)
        )
        return sum(outcomes, Outcome())

    async def _write_in_order(self) -> None:
        while started := await self._started.get():
            end, task = started
            outcome = await task
            self._draft.add(outcome.segments)
            self._draft.warnings += outcome.warnings()
            self._draft.advance(end)


def _release(place: asyncio.Semaphore, finished: object) -> None:
    place.release()
