"""Sequential mode, which gives openai-whisper's tokens.

Each window starts where the last one's text ended, and is prompted with that text.
"""

import functools
from dataclasses import dataclass

from whisper_gpu.audio import FRAMES_PER_SECOND, N_FRAMES
from whisper_gpu.engine import Engine, Window
from whisper_gpu.options import Options
from whisper_gpu.results import Segment
from whisper_gpu.transcription.decoding import Attempt, Decoder
from whisper_gpu.transcription.draft import Draft
from whisper_gpu.transcription.hallucinations import is_odd, odd_in_silence
from whisper_gpu.transcription.language import (
    DETECTION_WINDOWS,
    detect_in_excerpts,
    detect_in_window,
)
from whisper_gpu.transcription.recording import Recording
from whisper_gpu.transcription.segments import (
    is_closed,
    make_segments,
    seconds,
    split_at_timestamps,
)
from whisper_gpu.transcription.speech import Speech
from whisper_gpu.transcription.spool import Spool
from whisper_gpu.transcription.words import fit_segments_to_words, time_words

_HOTTEST_TRUSTED = 0.5  # text sampled above this temperature does not prompt the next window


def _frame(time: float) -> int:
    return round(time * FRAMES_PER_SECOND)


def _time(frame: int) -> float:
    return frame / FRAMES_PER_SECOND


@dataclass
class _Step:
    """One window: where it lies, what it yields, and where the next one starts. In mel frames."""

    seek: int
    n_frames: int
    segments: list[Segment]
    next_seek: int
    heard_all: bool = False  # a lone final timestamp says that no speech follows it


class SequentialRun:
    def __init__(
        self, engine: Engine, recording: Recording, options: Options, draft: Draft
    ) -> None:
        self._engine, self._tokenizer, self._options = engine, engine.tokenizer, options
        self._draft = draft
        self._decoder = Decoder(engine, options)
        self._spool = Spool(engine, recording)
        initial_prompt = self._decoder.initial_prompt
        self._carried = initial_prompt if options.carry_initial_prompt else []
        self._history = [] if options.carry_initial_prompt else list(initial_prompt)
        self._last_speech = 0.0  # where the last timed word ended

    async def run(self) -> None:
        with self._spool as spool:
            clips = await (self._speech_clips() if self._options.vad_filter else self._clips())
            await spool.measure()
            for seek, end in clips:
                while seek < (stop := min(end, spool.n_frames)):
                    seek = await self._transcribe_window(seek, min(stop - seek, N_FRAMES))
                    self._draft.advance(_time(min(seek, stop)))

    async def _clips(self) -> list[tuple[int, int]]:
        async for _ in self._spool:
            pass
        edges = [_frame(time) for time in self._options.clip_timestamps or (0,)]
        return list(zip(edges[::2], [*edges[1::2], self._spool.n_frames], strict=False))

    async def _speech_clips(self) -> list[tuple[int, int]]:
        """The unbroken stretches of speech. The language, too, is then detected from speech."""
        speech = Speech(self._engine, self._spool, self._options)
        if not self._draft.language and (excerpts := await speech.peek(DETECTION_WINDOWS)):
            self._draft.set_language(
                await detect_in_excerpts(self._engine, excerpts, self._options)
            )
        clips: list[tuple[int, int]] = []
        async for excerpt in speech:
            for piece in excerpt.pieces():
                start = _frame(piece.start)
                if clips and clips[-1][1] == start:
                    start = clips.pop()[0]
                clips.append((start, _frame(piece.end)))
        return clips

    async def _language(self) -> str:
        if self._draft.language:
            return self._draft.language
        # The first 30 s, followed by silence where a decoded window is followed by zeros.
        mel = functools.partial(self._spool.mel, await self._spool.read(0), N_FRAMES)
        async with self._engine.window(mel, max_width=1) as window:
            return self._draft.set_language(await detect_in_window(window, self._options))

    async def _transcribe_window(self, seek: int, n_frames: int) -> int:
        """Returns where the next window starts."""
        language = await self._language()
        mel = functools.partial(self._spool.mel, await self._spool.read(seek), n_frames)
        async with self._engine.window(mel, max_width=self._decoder.max_width) as window:
            attempt = await self._decode(window, language, seek)
            if self._decoder.is_silence(attempt):
                return seek + n_frames
            step = self._read(attempt, seek, n_frames)
            if self._options.word_timestamps or self._options.subtitle_timing:
                await self._time_words(window, language, step)
        if self._options.word_timestamps:
            if (resume := self._before_leading_hallucination(step)) is not None:
                return max(resume, seek + 1)
            self._follow_words(step)
        self._keep(step.segments, attempt.temperature)
        return max(step.next_seek, seek + 1)

    async def _decode(self, window: Window, language: str, seek: int) -> Attempt:
        decoder = self._decoder
        prompt = decoder.prompt(language, carried=self._carried, history=self._history)
        prompt += tuple(decoder.prefix)
        for number in range(len(self._options.temperature)):
            attempt = await decoder.attempt(window, prompt, number, seek, stop_loops=False)
            if decoder.is_unsure(attempt):
                if decoder.is_silence(attempt):
                    break
            elif not decoder.is_repetitive(attempt):
                break
        return attempt

    def _read(self, attempt: Attempt, seek: int, n_frames: int) -> _Step:
        tokenizer, offset = self._tokenizer, _time(seek)
        *runs, last = split_at_timestamps(tokenizer, attempt.hypothesis.tokens)
        heard_all = is_closed(tokenizer, last)
        next_seek = seek + n_frames
        if not runs:
            latest = max((seconds(tokenizer, token) for token in last), default=0.0)
            spans = [(offset, offset + (latest or _time(n_frames)), last)]
        else:
            if heard_all:
                runs.append(last)
            else:  # the unfinished segment is left for the next window
                next_seek = seek + _frame(seconds(tokenizer, runs[-1][-1]))
            spans = [
                (offset + seconds(tokenizer, run[0]), offset + seconds(tokenizer, run[-1]), run)
                for run in runs
            ]
        segments = make_segments(tokenizer, attempt, seek, spans)
        return _Step(seek, n_frames, segments, next_seek, heard_all)

    async def _time_words(self, window: Window, language: str, step: _Step) -> None:
        await time_words(
            window,
            self._tokenizer,
            step.segments,
            self._options,
            language=language,
            n_frames=step.n_frames,
            offset=_time(step.seek),
            last_speech=self._last_speech,
        )
        fit_segments_to_words(step.segments)

    def _before_leading_hallucination(self, step: _Step) -> int | None:
        """Where to try again, if the window opens with a long silence and then odd words."""
        silence = self._options.hallucination_silence_threshold
        first = next((segment for segment in step.segments if segment.words), None)
        if silence is None or first is None or not is_odd(first):
            return None
        lead = first.start - _time(step.seek)
        return step.seek + _frame(lead) if lead > silence else None

    def _follow_words(self, step: _Step) -> None:
        """Let the word times say where the next window starts, and what was made up."""
        silence = self._options.hallucination_silence_threshold
        start, window_end = _time(step.seek), _time(step.seek + N_FRAMES)
        end = _end_of_speech(step.segments)
        if not step.heard_all and end is not None and end > start:
            is_near_edge = silence is not None and window_end - end <= silence
            step.next_seek = step.seek + step.n_frames if is_near_edge else _frame(end)
        if silence is None:
            return
        odd = odd_in_silence(
            step.segments,
            silence,
            last_speech=self._last_speech,
            start=start,
            audio_end=_time(step.seek + step.n_frames),
            window_end=window_end,
        )
        if (index := next(odd, None)) is not None:
            segment, step.segments = step.segments[index], step.segments[:index]
            is_last = _time(self._spool.n_frames) - segment.end < silence
            resume = _frame(max(start + 1, segment.start))
            step.next_seek = self._spool.n_frames if is_last else resume

    def _keep(self, segments: list[Segment], temperature: float) -> None:
        self._last_speech = _end_of_speech(segments) or self._last_speech
        kept = [s for s in segments if s.start != s.end and s.text.strip()]
        if self._options.condition_on_previous_text and temperature <= _HOTTEST_TRUSTED:
            self._history += [token for segment in kept for token in segment.tokens]
            del self._history[: -self._engine.config.n_text_ctx]
        else:
            self._history = []
        self._draft.add(kept)


def _end_of_speech(segments: list[Segment]) -> float | None:
    spoken = [segment for segment in segments if segment.words] or segments
    return spoken[-1].end if spoken else None
