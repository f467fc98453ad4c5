"""From an excerpt's clock to the recording's, with no segment or word across a splice."""

import dataclasses
from bisect import bisect_right
from itertools import pairwise

from whisper_gpu.results import Segment
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import CHUNK_SECONDS, Excerpt
from . import thresholds
from .bounds import place, with_words
from .segments import find_pauses, place_gaps, text_tokens


def splices_inside(excerpt: Excerpt, segment: Segment) -> list[float]:
    """The times of the splices that have some of the segment's speech on both sides."""
    start, end = segment.start, segment.end
    return [
        time
        for time in (splice * CHUNK_SECONDS for splice in excerpt.splices)
        if start < time < end
        and excerpt.speech_seconds(start, time) >= thresholds.LEAST_SPEECH_AT_SPLICE
        and excerpt.speech_seconds(time, end) >= thresholds.LEAST_SPEECH_AT_SPLICE
    ]


def split_at_splices(
    tokenizer: Tokenizer, excerpt: Excerpt, segments: list[Segment], times: list[float]
) -> list[Segment]:
    """Divide each segment at the splices inside it. `times` are those of all their text tokens."""
    parts, pauses = [], find_pauses(excerpt)
    for segment in segments:
        text, splices = text_tokens(tokenizer, segment.tokens), splices_inside(excerpt, segment)
        if text and splices:
            gaps = [next((p for p in pauses if p[0] <= t <= p[1]), (t, t)) for t in splices]
            places = place_gaps(tokenizer, text, times, gaps)
            parts += _split(tokenizer, segment, text, splices, places)
        else:
            parts.append(segment)
        times = times[len(text) :]
    return parts


def _split(
    tokenizer: Tokenizer,
    segment: Segment,
    text: list[int],
    splices: list[float],
    places: list[int],
) -> list[Segment]:
    parts = []
    spans = pairwise([segment.start, *splices, segment.end])
    for (first, stop), (start, end) in zip(pairwise([0, *places, len(text)]), spans, strict=True):
        if run := text[first:stop]:
            words = tokenizer.to_bytes(run).decode(errors="ignore")
            parts.append(dataclasses.replace(segment, start=start, end=end, tokens=run, text=words))
    if parts:  # the first character may have begun among the tokens of the segment before
        parts[0].text = segment.text.removesuffix("".join(part.text for part in parts[1:]))
    return parts


def move_to_recording(excerpt: Excerpt, segments: list[Segment]) -> None:
    """Put each segment, with its words, inside the unbroken piece that holds its speech."""
    pieces = excerpt.pieces()
    splices = [splice * CHUNK_SECONDS for splice in excerpt.splices]
    for segment in segments:
        index = bisect_right(splices, excerpt.middle_of_speech(segment.start, segment.end))
        start, end, offset = pieces[index].start, pieces[index].end, [0.0, *splices][index]
        for timed in with_words(segment):
            place(timed, start + (timed.start - offset), start + (timed.end - offset), start, end)
