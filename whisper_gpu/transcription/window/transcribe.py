"""One excerpt to its text: decode it, judge the attempt, and retry what failed.

The model hears better without timestamp tokens and needs fewer steps, so the first attempt asks
for text only. It can then skip a sentence and leave no sign of it, which the alignment shows.
Attempts with timestamps are the fallback, because they say which parts of the speech have text.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from whisper_gpu.engine import Window
from whisper_gpu.formats.comparing import bare
from whisper_gpu.results import Segment

from ..speech.excerpt import Excerpt
from ..speech.finder import open_window
from ..speech.packer import halves
from ..tasks import FIRST, URGENT, together
from ..timing.alignment import WindowAligner, time_segments
from ..timing.segments import split_at_pauses, split_at_timestamps, text_tokens, timestamp_seconds
from . import faults, steering, thresholds
from .attempts import DecodingPlan, WindowDecoder
from .coverage import is_sparse, uncovered, unexplained_speech
from .faults import Attempt, Fault
from .sounds import is_invented


@dataclass(frozen=True)
class WindowContext:
    """An excerpt's place in its recording, and what earlier attempts at its audio have shown."""

    priority: int = FIRST
    takes_prefix: bool = False
    takes_prompt: bool = True  # a model that skipped speech may have taken it for the prompt's text
    n_passes: int = 1  # windows that have held this audio, this one included


@dataclass
class ExcerptText:
    """What came of an excerpt, on the recording's clock."""

    segments: list[Segment] = field(default_factory=list)
    lost: list[tuple[float, float]] = field(default_factory=list)  # speech that gave no text
    cut_off: list[float] = field(default_factory=list)  # ends of text that hit the token limit

    def __add__(self, other: "ExcerptText") -> "ExcerptText":
        segments = sorted(self.segments + other.segments, key=lambda segment: segment.start)
        return ExcerptText(segments, self.lost + other.lost, self.cut_off + other.cut_off)

    @property
    def n_bytes(self) -> int:
        """Of the letters and digits, which measures the amount of speech alike in any script."""
        return len(bare("".join(segment.text for segment in self.segments)).encode())

    def warnings(self) -> list[str]:
        lost = "the speech from {:.1f} s to {:.1f} s gave no text"
        cut_off = "the token limit was reached, so words before {:.1f} s may be missing"
        return [*(lost.format(*span) for span in self.lost), *map(cut_off.format, self.cut_off)]


async def transcribe_excerpt(
    plan: DecodingPlan,
    excerpt: Excerpt,
    language: str | Callable[[Window], Awaitable[str]],
    context: WindowContext,
) -> ExcerptText:
    """`language` is a code, or a function that detects it in the excerpt's own window."""
    prefix, n_passes = plan.prefix if context.takes_prefix else [], context.n_passes
    may_retry = n_passes < thresholds.MOST_PASSES
    can_halve = may_retry and excerpt.duration >= thresholds.SHORTEST_TO_HALVE

    async with open_window(plan.engine, excerpt, plan.max_width, context.priority) as window:
        code = language if isinstance(language, str) else await language(window)
        plan.counts.windows += n_passes == 1
        decoder = WindowDecoder(plan, window, code, excerpt.seek, excerpt.speech_seconds())
        aligner = decoder.aligner(excerpt.n_frames)

        # 1. Decode the text alone. Most windows end here. Text that may skip speech is a draft.
        draft = ExcerptText()
        if n_passes == 1 and not prefix and _alignment_can_check_text(plan):
            draft.segments, rejection = await _decode_text_only(decoder, aligner, excerpt)
            if not rejection:
                return draft
            plan.counts.add_retry(rejection)
            context = replace(context, takes_prompt=not rejection & faults.BLAMES_PROMPT)

        # 2. Decode with timestamps, and find the parts of the speech that got no text.
        earlier = plan.initial_prompt if context.takes_prompt else []
        attempt = await _decode_with_fallback(decoder, earlier, prefix, can_halve)
        if not prefix and await is_invented(decoder, excerpt, attempt):
            return draft
        segments, missed = _find_missed(decoder, excerpt, attempt, can_halve)

        # 3. If only the last few seconds are missing, let this window go on from its text.
        if segments and missed and Fault.CUT_OFF not in attempt.faults:
            tail = await _decode_tail(decoder, excerpt, prefix, segments, missed[0])
            if tail is not None:
                segments, missed = segments + tail, []
        text = ExcerptText(await time_segments(aligner, excerpt, segments, missed))

    # 4. Give each missed part a window of its own, or a warning if that cannot help.
    if attempt.hypothesis.ending == "limit" and text.segments and not can_halve:
        text.cut_off.append(text.segments[-1].end)
    if not may_retry or any(len(part) == len(excerpt) for part in missed):
        lost = [part for part in missed if part.speech_seconds() >= thresholds.CLEAR_SPEECH]
        text.lost += [(part.start, part.end) for part in lost]
    else:
        cause = attempt.faults & (faults.REPEATS | Fault.CUT_OFF) or Fault.SKIPPED_SPEECH
        takes_prompt = context.takes_prompt and not cause & faults.BLAMES_PROMPT
        again = WindowContext(URGENT, takes_prompt=takes_prompt, n_passes=n_passes + 1)
        for _ in missed:
            plan.counts.add_retry(cause)
        text = sum(await together(transcribe_excerpt(plan, p, code, again) for p in missed), text)

    # 5. The draft stands unless all that has found more words. Slow speech only looks skipped.
    is_gain = text.n_bytes >= draft.n_bytes + thresholds.LEAST_GAIN
    return text if is_gain or not draft.segments else draft


def _alignment_can_check_text(plan: DecodingPlan) -> bool:
    config, options = plan.engine.config, plan.options
    # A checkpoint that names no alignment heads is given all those in the upper half of its layers.
    n_upper_heads = (config.n_text_layer - config.n_text_layer // 2) * config.n_head
    return (
        len(config.alignment_heads) != n_upper_heads
        and options.task == "transcribe"  # a translation's words are not in the order of the speech
        and options.vad_filter  # otherwise there may be words where no speech was detected
        and not options.without_timestamps  # which asks for one segment in each window
    )


async def _decode_text_only(
    decoder: WindowDecoder, aligner: WindowAligner, excerpt: Excerpt
) -> tuple[list[Segment], Fault]:
    """The timed segments and what rejects them. Of rejected text, only a draft gives segments."""
    plan, tokenizer = decoder.plan, decoder.plan.tokenizer

    opening = [] if plan.initial_prompt else steering.opening_prompt(decoder)
    attempt = await decoder.attempt(
        decoder.prompt(plan.initial_prompt or opening, timestamps=False)
    )
    if opening and steering.repeats_opening(tokenizer, attempt):
        plan.counts.add_retry(Fault.COPIED_PROMPT)
        attempt, opening = await decoder.attempt(decoder.prompt([], timestamps=False)), []
    if await is_invented(decoder, excerpt, attempt):
        return [], Fault(0)
    if rejection := attempt.faults & faults.REJECTS_TEXT_ONLY:
        return [], rejection
    attempt = await steering.punctuated(decoder, attempt, timestamps=False)

    times = (await aligner.align(attempt.text)).starts
    spans = split_at_pauses(tokenizer, excerpt, attempt.text, times, decoder.language)
    segments = await time_segments(aligner, excerpt, decoder.segments(attempt, spans))
    if opening:
        segments = steering.without_hesitations(tokenizer, segments)
    unexplained = unexplained_speech(tokenizer, excerpt, attempt.text, times)
    skips_speech = unexplained.anywhere > thresholds.UNEXPLAINED_SPEECH or (
        plan.initial_prompt and unexplained.at_start > thresholds.SWALLOWED_SPEECH
    )
    return segments, Fault.SKIPPED_SPEECH if skips_speech else Fault(0)


async def _decode_with_fallback(
    decoder: WindowDecoder, earlier: list[int], prefix: list[int], can_halve: bool
) -> Attempt:
    """Try each temperature in turn. If all fail, take the likeliest attempt that is no loop."""
    plan = decoder.plan
    prompt = (*decoder.prompt(earlier), *prefix)
    stop_loops = plan.options.compression_ratio_threshold is not None
    rejected: list[Attempt] = []
    for number in range(len(plan.options.temperature)):
        if rejected:
            plan.counts.add_retry(rejected[-1].faults & faults.REJECTS_TIMESTAMPED)
        attempt = await decoder.attempt(prompt, number, stop_loops=stop_loops)
        if not (attempt.faults or prefix):
            return await steering.punctuated(decoder, attempt, timestamps=True)
        if Fault.SILENCE in attempt.faults or not attempt.faults & faults.REJECTS_TIMESTAMPED:
            return attempt
        if can_halve and attempt.faults & faults.REPEATS:  # sampling would lose real repeats
            return attempt
        rejected.append(attempt)
    return max(rejected, key=lambda a: (Fault.LOOP not in a.faults, a.hypothesis.avg_logprob))


def _find_missed(
    decoder: WindowDecoder, excerpt: Excerpt, attempt: Attempt, can_halve: bool
) -> tuple[list[Segment], list[Excerpt]]:
    """The segments to keep from a timestamped attempt, and the parts to decode again.

    An excerpt that cannot be halved has no better try left, so it keeps whatever text it has.
    """
    tokenizer, vad_filter = decoder.plan.tokenizer, decoder.plan.options.vad_filter
    if Fault.SILENCE in attempt.faults:
        return [], []
    if can_halve and attempt.faults & faults.REPEATS:
        return [], halves(excerpt)

    tokens, is_cut_off = attempt.hypothesis.tokens, Fault.CUT_OFF in attempt.faults
    tokens = faults.without_loop(tokens, tokenizer.eot) if is_cut_off else tokens
    spans, rest = split_at_timestamps(tokenizer, tokens)
    has_open_text = bool(text_tokens(tokenizer, rest))
    if has_open_text and not (is_cut_off and can_halve):
        spans.append((timestamp_seconds(tokenizer, rest[0]), excerpt.duration, rest))
    segments = [segment for segment in decoder.segments(attempt, spans) if segment.text.strip()]
    if can_halve:
        segments = [segment for segment in segments if not is_sparse(tokenizer, excerpt, segment)]

    # A last timestamp that opens a segment and has no text is the model's sign that more follows.
    stopped_early = is_cut_off or (bool(rest) and not has_open_text)
    missed = uncovered(excerpt, segments, stopped_early=stopped_early, vad_filter=vad_filter)
    if can_halve and missed and len(missed[0]) == len(excerpt):
        return [], halves(excerpt)
    return segments, missed


async def _decode_tail(
    decoder: WindowDecoder, excerpt: Excerpt, prefix: list[int], known: list[Segment], tail: Excerpt
) -> list[Segment] | None:
    """The segments of a short missed part at the window's end. None leaves that part missed."""
    tokenizer = decoder.plan.tokenizer
    if tail.end != excerpt.end or tail.duration > thresholds.LONGEST_TAIL:
        return None
    text = text_tokens(tokenizer, [*prefix, *(t for segment in known for t in segment.tokens)])
    if not (attempt := await decoder.continue_from(text)):
        return None
    decoder.plan.counts.add_retry(Fault.MISSING_TAIL)
    if attempt.faults & faults.REJECTS_TAIL:
        return None
    start = excerpt.duration - tail.duration
    [segment] = decoder.segments(attempt, [(start, excerpt.duration, attempt.text)])
    if any(map(str.isalnum, segment.text)) and Fault.IMPROBABLE not in attempt.faults:
        return None if is_sparse(tokenizer, excerpt, segment) else [segment]
    # The model heard no more words, which is believed if there is little speech.
    return [] if tail.speech_seconds() <= thresholds.UNCOVERED_SPEECH else None
