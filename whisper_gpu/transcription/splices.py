"""From an excerpt's clock to the recording's, with no segment or word across a splice."""

import dataclasses
from bisect import bisect_right
from itertools import accumulate, pairwise

from whisper_gpu.engine import Window
from whisper_gpu.results import Segment, Word, timed_words
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.breaks import break_costs
from whisper_gpu.transcription.decoding import TIMESTAMP_SECONDS, text_tokens
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt

_LEAST_SPEECH = 0.1  # seconds on each side of a splice, for a segment to straddle it


async def split_at_splices(
    window: Window,
    tokenizer: Tokenizer,
    sot_sequence: tuple[int, ...],
    excerpt: Excerpt,
    segments: list[Segment],
) -> list[Segment]:
    """Divide each segment that has speech on both sides of a splice, between two words."""
    straddled = [_straddled(excerpt, segment) for segment in segments]
    if not any(straddled):
        return segments
    texts = [text_tokens(tokenizer, segment.tokens) for segment in segments]
    tokens = [token for text in texts for token in text]
    alignment = await window.align(sot_sequence, tokens, excerpt.n_frames, with_probabilities=False)
    times = [frame * TIMESTAMP_SECONDS for frame in alignment.starts]
    firsts = accumulate(map(len, texts), initial=0)
    parts = []
    for segment, splices, first in zip(segments, straddled, firsts, strict=False):
        parts += _split(tokenizer, segment, splices, times[first:]) if splices else [segment]
    return parts


def _straddled(excerpt: Excerpt, segment: Segment) -> list[float]:
    start, end = segment.start, segment.end
    return [
        time
        for time in (splice * CHUNK_SECONDS for splice in excerpt.splices)
        if start < time < end
        and excerpt.speech_seconds(start, time) >= _LEAST_SPEECH
        and excerpt.speech_seconds(time, end) >= _LEAST_SPEECH
    ]


def _split(
    tokenizer: Tokenizer, segment: Segment, splices: list[float], times: list[float]
) -> list[Segment]:
    """`times` says when each of the segment's text tokens starts, and when the last one ends."""
    text = text_tokens(tokenizer, segment.tokens)
    costs = break_costs(tokenizer, text)
    cuts = [0]
    for splice in splices:
        distances = {i: abs(times[i] - splice) + cost for i, cost in costs.items() if i >= cuts[-1]}
        cuts.append(min(distances, key=distances.__getitem__))
    ranges = pairwise([*cuts, len(text)])
    spans = pairwise([segment.start, *splices, segment.end])
    parts = [
        dataclasses.replace(
            segment,
            start=start,
            end=end,
            tokens=text[first:stop],
            text=tokenizer.to_bytes(text[first:stop]).decode(errors="ignore"),
        )
        for (first, stop), (start, end) in zip(ranges, spans, strict=True)
        if stop > first
    ]
    if parts:  # its first character may have begun among the tokens of the segment before
        parts[0].text = segment.text.removesuffix("".join(part.text for part in parts[1:]))
    return parts


def move_to_recording(excerpt: Excerpt, segments: list[Segment]) -> None:
    """Put each segment, with its words, inside the unbroken piece that holds its speech."""
    pieces = excerpt.pieces()
    offsets = [0.0, *(splice * CHUNK_SECONDS for splice in excerpt.splices)]
    for segment in segments:
        index = max(bisect_right(offsets, excerpt.middle_of_speech(segment.start, segment.end)), 1)
        piece, offset = pieces[index - 1], offsets[index - 1]
        start, end = piece.start, piece.end
        spans: list[Segment | Word] = [segment, *timed_words(segment)]
        for timed in spans:
            timed.start = min(start + max(timed.start - offset, 0), end)
            timed.end = min(start + max(timed.end - offset, 0), end)
