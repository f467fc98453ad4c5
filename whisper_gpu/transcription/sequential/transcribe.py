"""Each window starts where the text of the last one ended, and is prompted with that text.

Positions in the recording are mel frames, and times are seconds.
"""

import functools
from contextlib import closing
from dataclasses import dataclass

from whisper_gpu.audio import FRAMES_PER_SECOND, N_FRAMES
from whisper_gpu.results import Segment

from ..assembly import TranscriptBuilder
from ..language import DETECTION_WINDOWS, detect_in_excerpts, detect_in_window
from ..reader import BlockReader
from ..speech.finder import SpeechFinder
from ..timing.bounds import fit_segments_to_words
from ..timing.hallucinations import find_hallucinations, is_anomalous
from ..timing.segments import split_at_timestamps, timestamp_seconds
from ..window.attempts import DecodingPlan, WindowDecoder
from ..window.faults import REJECTS_TIMESTAMPED, Attempt, Fault
from .storage import StoredAudio

HOTTEST_PROMPT = 0.5  # a temperature; text sampled above it is too unsure to prompt the next window


@dataclass
class _Step:
    """What one window gave, and where the next one starts."""

    seek: int
    n_frames: int
    segments: list[Segment]
    next_seek: int
    is_complete: bool  # a lone last timestamp says that no speech follows it in this window


async def transcribe_sequentially(
    plan: DecodingPlan, reader: BlockReader, builder: TranscriptBuilder
) -> None:
    engine, options = plan.engine, plan.options
    carried = plan.initial_prompt if options.carry_initial_prompt else []
    history = [] if options.carry_initial_prompt else plan.initial_prompt
    last_speech = 0.0  # when the last word ended

    async def transcribe_window(audio: StoredAudio, seek: int, n_frames: int) -> int:
        """Add the window's segments to the transcript, and return where the next one starts."""
        nonlocal history, last_speech
        language = builder.language or builder.set_language(await _detect_language(plan, audio))
        mel = functools.partial(audio.mel, await audio.read(seek), n_frames)
        async with engine.window(mel, plan.max_width) as window:
            decoder = WindowDecoder(plan, window, language, seek)
            attempt = await _decode(decoder, (*decoder.prompt(carried, history), *plan.prefix))
            if Fault.SILENCE in attempt.faults:
                return seek + n_frames
            step = _read_timestamps(decoder, attempt, n_frames)
            if (aligner := decoder.aligner(n_frames)).wants_words:
                await aligner.time_words(step.segments, offset=_time(seek), last_speech=last_speech)
                fit_segments_to_words(step.segments)

        if options.word_timestamps:
            silence = options.hallucination_silence_threshold
            if (lead := _silence_before_hallucination(step, silence)) is not None:
                return seek + _frame(lead)
            _follow_words(step, silence, last_speech, audio.n_frames)

        last_speech = _end_of_speech(step.segments) or last_speech
        segments = [s for s in step.segments if s.start != s.end and s.text.strip()]
        history = [*history, *(t for s in segments for t in s.tokens)][-plan.half_context :]
        if not options.condition_on_previous_text or attempt.temperature > HOTTEST_PROMPT:
            history = []
        builder.add(segments)
        return step.next_seek

    with closing(StoredAudio(engine, reader)) as audio:
        clips = await _read_clips(plan, audio, builder)
        await audio.find_maximum()
        for seek, end in clips:
            while seek < (stop := min(end, audio.n_frames)):
                next_seek = await transcribe_window(audio, seek, min(stop - seek, N_FRAMES))
                seek = max(next_seek, seek + 1)
                builder.advance(_time(min(seek, stop)))


async def _read_clips(
    plan: DecodingPlan, audio: StoredAudio, builder: TranscriptBuilder
) -> list[tuple[int, int]]:
    """Read all the audio, and return the start and end of each stretch to transcribe."""
    engine, options = plan.engine, plan.options
    if not options.vad_filter:
        async for _ in audio:
            pass
        edges = [_frame(time) for time in options.clip_timestamps or (0,)]
        return list(zip(edges[::2], [*edges[1::2], audio.n_frames], strict=False))

    # With the filter, the clips are the stretches of speech, and the language comes from those.
    clips: list[tuple[int, int]] = []
    with SpeechFinder(engine, audio, options) as speech:
        if not builder.language and (excerpts := await speech.peek(DETECTION_WINDOWS)):
            builder.set_language(await detect_in_excerpts(engine, excerpts, options))
        async for excerpt in speech:
            for piece in excerpt.pieces():
                start = _frame(piece.start)
                if clips and clips[-1][1] == start:
                    start = clips.pop()[0]
                clips.append((start, _frame(piece.end)))
    builder.add([], speech.warnings)
    return clips


async def _detect_language(plan: DecodingPlan, audio: StoredAudio) -> dict[str, float]:
    """From the first 30 s. Silence fills this window up, where zeros fill one that is decoded."""
    mel = functools.partial(audio.mel, await audio.read(0), N_FRAMES)
    async with plan.engine.window(mel, max_width=1) as window:
        return await detect_in_window(window, plan.options)


async def _decode(decoder: WindowDecoder, prompt: tuple[int, ...]) -> Attempt:
    """Try each temperature in turn. Unlike parallel mode, let loops run, and keep the last try."""
    counts, rejection = decoder.plan.counts, Fault(0)
    counts.windows += 1
    for number in range(len(decoder.plan.options.temperature)):
        if rejection:
            counts.add_retry(rejection)
        attempt = await decoder.attempt(prompt, number, stop_loops=False)
        rejection = attempt.faults & REJECTS_TIMESTAMPED
        if not rejection or Fault.SILENCE | Fault.IMPROBABLE in attempt.faults:
            break
    return attempt


def _read_timestamps(decoder: WindowDecoder, attempt: Attempt, n_frames: int) -> _Step:
    tokenizer, tokens, seek = decoder.plan.tokenizer, attempt.hypothesis.tokens, decoder.seek
    spans, rest = split_at_timestamps(tokenizer, tokens)
    is_complete, next_seek = bool(spans) and not rest, seek + n_frames
    if len(spans) + bool(rest) <= 1:  # all the text is one segment, from the window's start
        latest = max((timestamp_seconds(tokenizer, token) for token in tokens), default=0.0)
        spans = [(0.0, latest or _time(n_frames), tokens)]
    elif rest:  # the unfinished segment is left for the next window
        next_seek = seek + _frame(spans[-1][1])
    spans = [(_time(seek) + start, _time(seek) + end, run) for start, end, run in spans]
    return _Step(seek, n_frames, decoder.segments(attempt, spans), next_seek, is_complete)


def _silence_before_hallucination(step: _Step, silence: float | None) -> float | None:
    """The seconds to skip, if the window opens with a long silence and then anomalous words."""
    first = next((segment for segment in step.segments if segment.words), None)
    if silence is None or first is None or not is_anomalous(first):
        return None
    lead = first.start - _time(step.seek)
    return lead if lead > silence else None


def _follow_words(step: _Step, silence: float | None, last_speech: float, last_frame: int) -> None:
    """Start the next window after the last word, or else drop a hallucination and start there."""
    start, window_end = _time(step.seek), _time(step.seek + N_FRAMES)
    end = _end_of_speech(step.segments)
    if not step.is_complete and end is not None and end > start:
        is_near_edge = silence is not None and window_end - end <= silence
        step.next_seek = step.seek + step.n_frames if is_near_edge else _frame(end)
    if silence is None:
        return
    audio_end = _time(step.seek + step.n_frames)
    found = find_hallucinations(step.segments, silence, last_speech, (start, window_end), audio_end)
    if (index := next(found, None)) is not None:
        segment, step.segments = step.segments[index], step.segments[:index]
        is_last = _time(last_frame) - segment.end < silence
        step.next_seek = last_frame if is_last else _frame(max(start + 1, segment.start))


def _end_of_speech(segments: list[Segment]) -> float | None:
    spoken = [segment for segment in segments if segment.words] or segments
    return spoken[-1].end if spoken else None


def _frame(time: float) -> int:
    return round(time * FRAMES_PER_SECOND)


def _time(frame: int) -> float:
    return frame / FRAMES_PER_SECOND
