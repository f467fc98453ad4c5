"""One excerpt to its text, with parallel mode's safeguards against loops and lost speech."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from whisper_gpu.engine import Engine, Window
from whisper_gpu.engine.window import Alignment
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.transcription.coverage import (
    TOLERATED,
    is_sparse,
    keep_words_out_of,
    read_attempt,
    uncovered,
)
from whisper_gpu.transcription.decoding import Attempt, Decoder, text_tokens
from whisper_gpu.transcription.excerpt import Excerpt
from whisper_gpu.transcription.hallucinations import odd_in_silence
from whisper_gpu.transcription.language import URGENT
from whisper_gpu.transcription.loops import is_looping
from whisper_gpu.transcription.packing import halves
from whisper_gpu.transcription.phrasing import trim_to_speech
from whisper_gpu.transcription.plain import Link, PlainReader
from whisper_gpu.transcription.segments import make_segments
from whisper_gpu.transcription.speech import window_mel
from whisper_gpu.transcription.splices import move_to_recording, split_at_splices
from whisper_gpu.transcription.tasks import together
from whisper_gpu.transcription.words import fit_segments_to_words, time_words

# A language, or a way to find it from the excerpt's own window.
Language = str | Callable[[Window], Awaitable[str]]

_LATER = 1  # the priority of windows after the first: a clip need not wait for a long recording
_MOST_PASSES = 8  # over any moment of audio; dense scripts fill the token limit in 5 s
_LONGEST_TAIL = 5.0  # seconds; alone in a window, so little is misheard or gives made-up text
_SHORTEST_TO_HALVE = 4.0  # seconds
CLEAR_SPEECH = 2.0  # seconds; with this much, the model's no-speech verdict is overruled


@dataclass
class Outcome:
    """What came of an excerpt, on the recording's clock."""

    segments: list[Segment] = field(default_factory=list)
    lost: list[tuple[float, float]] = field(default_factory=list)  # speech that gave no text
    cut_off: list[float] = field(default_factory=list)  # ends of text that hit the token limit

    def __add__(self, other: "Outcome") -> "Outcome":
        segments = sorted(self.segments + other.segments, key=lambda segment: segment.start)
        return Outcome(segments, self.lost + other.lost, self.cut_off + other.cut_off)

    def warnings(self) -> list[str]:
        return [
            f"the speech from {first:.1f} s to {last:.1f} s gave no text"
            for first, last in self.lost
        ] + [
            f"the token limit was reached, so words before {time:.1f} s may be missing"
            for time in self.cut_off
        ]


def _can_halve(excerpt: Excerpt, passes: int) -> bool:
    return excerpt.duration >= _SHORTEST_TO_HALVE and passes < _MOST_PASSES


class ExcerptTranscriber:
    def __init__(self, engine: Engine, options: Options) -> None:
        self._engine, self._tokenizer, self._options = engine, engine.tokenizer, options
        self._decoder = Decoder(engine, options)
        self._plain = PlainReader(engine, self._decoder, options)

    async def transcribe(
        self,
        excerpt: Excerpt,
        language: Language,
        *,
        is_first: bool = False,
        link: Link | None = None,
        passes: int = 1,
    ) -> Outcome:
        """Decode the excerpt, and then, each in a window of its own, the parts that were missed."""
        mel = functools.partial(window_mel, self._engine, excerpt)
        link = link or Link.after(None)
        priority = URGENT if passes > 1 else _LATER if link.before else 0
        async with self._engine.window(
            mel, max_width=self._decoder.max_width, priority=priority
        ) as window:
            code = language if isinstance(language, str) else await language(window)
            prefix = self._decoder.prefix if is_first else []
            is_ordinary = passes == 1 and not prefix
            if is_ordinary and (plain := await self._plain.read(window, excerpt, code, link)):
                return Outcome(await self._place(window, excerpt, code, *plain))
            link.pass_on([])
            attempt = await self._best_attempt(window, excerpt, code, prefix)
            segments, missed = await self._read_timed(
                window, excerpt, code, attempt, prefix, passes
            )
            outcome = Outcome(await self._place(window, excerpt, code, segments, missed=missed))

        if attempt.hypothesis.ending == "limit" and segments and not _can_halve(excerpt, passes):
            outcome.cut_off.append(outcome.segments[-1].end)
        if passes == _MOST_PASSES or any(len(part) == len(excerpt) for part in missed):
            lost = [part for part in missed if part.speech_seconds() >= CLEAR_SPEECH]
            return outcome + Outcome(lost=[(part.start, part.end) for part in lost])
        again = await together(self.transcribe(part, code, passes=passes + 1) for part in missed)
        return sum(again, outcome)

    async def _read_timed(
        self,
        window: Window,
        excerpt: Excerpt,
        language: str,
        attempt: Attempt,
        prefix: list[int],
        passes: int,
    ) -> tuple[list[Segment], list[Excerpt]]:
        """The segments that the model's timestamps mark, and the parts to decode again."""
        if self._is_silence(attempt, excerpt):
            return [], []
        segments, missed = self._review(attempt, excerpt, passes)
        lacks_only_tail = (
            segments
            and missed
            and attempt.hypothesis.ending == "end_of_text"
            and missed[0].end == excerpt.end
            and missed[0].duration <= _LONGEST_TAIL
        )
        if not lacks_only_tail:
            return segments, missed
        said = [*prefix, *(token for segment in segments for token in segment.tokens)]
        tail = await self._tail(window, excerpt, language, said, missed[0])
        return (segments, missed) if tail is None else (segments + tail, [])

    async def _best_attempt(
        self, window: Window, excerpt: Excerpt, language: str, prefix: list[int]
    ) -> Attempt:
        decoder = self._decoder
        prompt = (*decoder.prompt(language, carried=decoder.initial_prompt), *prefix)
        stop_loops = self._options.compression_ratio_threshold is not None
        seek = excerpt.seek
        attempts = []
        for number in range(len(self._options.temperature)):
            attempt = await decoder.attempt(window, prompt, number, seek, stop_loops=stop_loops)
            if self._is_silence(attempt, excerpt):
                return attempt
            attempts.append(attempt)
            is_doubtful = decoder.is_repetitive(attempt) or decoder.is_unsure(attempt)
            if not (is_doubtful or self._has_loop(attempt)):
                return attempt
        return max(attempts, key=lambda a: (not self._has_loop(a), a.hypothesis.avg_logprob))

    def _has_loop(self, attempt: Attempt) -> bool:
        if self._options.compression_ratio_threshold is None:
            return False
        hypothesis = attempt.hypothesis
        if hypothesis.ending == "end_of_text":
            return self._decoder.is_repetitive(attempt) and is_looping(
                hypothesis.tokens, self._tokenizer.eot
            )
        return hypothesis.ending == "abandoned" or self._decoder.is_repetitive(attempt)

    def _is_silence(self, attempt: Attempt, excerpt: Excerpt) -> bool:
        return self._decoder.is_silence(attempt) and excerpt.speech_seconds() < CLEAR_SPEECH

    def _review(
        self, attempt: Attempt, excerpt: Excerpt, passes: int
    ) -> tuple[list[Segment], list[Excerpt]]:
        """The segments to keep, and the parts to decode again."""
        can_halve = _can_halve(excerpt, passes)
        if can_halve and self._has_loop(attempt):
            return [], halves(excerpt)
        reading = read_attempt(self._tokenizer, attempt, excerpt, keep_unfinished=not can_halve)
        if can_halve:  # in a shorter excerpt, sparse text is taken for slow speech
            full = [s for s in reading.segments if not is_sparse(self._tokenizer, excerpt, s)]
            reading = replace(reading, segments=full)
        missed = uncovered(excerpt, reading, keep_all_audio=not self._options.vad_filter)
        if can_halve and missed and len(missed[0]) == len(excerpt):
            return [], halves(excerpt)
        return reading.segments, missed

    async def _tail(
        self, window: Window, excerpt: Excerpt, language: str, said: list[int], tail: Excerpt
    ) -> list[Segment] | None:
        """The last words, from the window that heard what leads up to them; None if that fails."""
        tokenizer = self._tokenizer
        said = text_tokens(tokenizer, said)
        attempt = await self._decoder.resume(window, language, said, excerpt.seek)
        if not attempt or attempt.hypothesis.ending != "end_of_text":
            return None
        tokens = text_tokens(tokenizer, attempt.hypothesis.tokens)
        span = excerpt.duration - tail.duration, excerpt.duration, tokens
        segments = make_segments(tokenizer, attempt, excerpt.seek, [span])
        if any(map(str.isalnum, segments[0].text)) and not self._decoder.is_unsure(attempt):
            return None if is_sparse(tokenizer, excerpt, segments[0]) else segments
        return [] if tail.speech_seconds() <= TOLERATED else None

    async def _place(
        self,
        window: Window,
        excerpt: Excerpt,
        language: str,
        segments: list[Segment],
        alignment: Alignment | None = None,
        missed: Sequence[Excerpt] = (),
    ) -> list[Segment]:
        """Time the words if they are wanted, and move everything to the recording's clock."""
        tokenizer, options = self._tokenizer, self._options
        sot_sequence = tokenizer.sot_sequence(language, options.task)
        segments = await split_at_splices(window, tokenizer, sot_sequence, excerpt, segments)
        if options.word_timestamps or options.subtitle_timing:
            await time_words(
                window,
                tokenizer,
                segments,
                options,
                language=language,
                n_frames=excerpt.n_frames,
                alignment=alignment,
            )
            keep_words_out_of(excerpt, missed, segments)
            segments = self._without_hallucinations(excerpt, segments)
            if options.vad_filter:
                trim_to_speech(excerpt, [word for s in segments for word in timed_words(s)])
        move_to_recording(excerpt, segments)
        fit_segments_to_words(segments)
        if options.multilingual:
            for segment in segments:
                segment.language = language
        return segments

    def _without_hallucinations(self, excerpt: Excerpt, segments: list[Segment]) -> list[Segment]:
        """Drop odd segments amid silence, unless the voice detector heard them being spoken."""
        if (silence := self._options.hallucination_silence_threshold) is None:
            return segments
        end = excerpt.duration
        odd = set(
            odd_in_silence(segments, silence, last_speech=0, start=0, audio_end=end, window_end=end)
        )
        return [
            s
            for index, s in enumerate(segments)
            if index not in odd or excerpt.speech_seconds(s.start, s.end) > (s.end - s.start) / 4
        ]
