"""From an excerpt's clock to the recording's, with no segment or word across a splice."""

import dataclasses
import unicodedata
from bisect import bisect_right
from itertools import accumulate, pairwise

from whisper_gpu.engine import Window
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.decoding import TIMESTAMP_SECONDS, text_tokens
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt

_LEAST_SPEECH = 0.1  # seconds on each side of a splice, for a segment to straddle it
# The alignment puts the break at either edge of the pause that is left at a splice, so other
# breaks can be about as near. These many seconds are added to a break's distance.
_NO_PUNCTUATION_COST = 0.3
_NO_SPACE_COST = 0.6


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
    alignment = await window.align(sot_sequence, tokens, excerpt.n_frames)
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
    costs = _break_costs(tokenizer, text)
    cuts = [0]
    for splice in splices:
        distances = {i: abs(times[i] - splice) + cost for i, cost in costs.items() if i >= cuts[-1]}
        cuts.append(min(distances, key=distances.__getitem__))
    ranges = pairwise([*cuts, len(text)])
    spans = pairwise([segment.start, *splices, segment.end])
    return [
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


def _break_costs(tokenizer: Tokenizer, text: list[int]) -> dict[int, float]:
    """The places where the text may be broken: never inside a character, or before a mark."""
    costs = {0: 0.0, len(text): 0.0}
    pieces = [tokenizer.to_bytes([token]) for token in text]
    is_spaced = sum(piece.startswith(b" ") for piece in pieces[1:]) > len(pieces) / 4
    for index, (before, piece) in enumerate(pairwise(pieces), start=1):
        is_continuation = piece[0] & 0xC0 == 0x80
        if piece.startswith(b" "):
            costs[index] = 0.0 if _ends_in_punctuation(before) else _NO_PUNCTUATION_COST
        elif not (is_spaced or is_continuation or _ends_in_punctuation(piece)):
            costs[index] = 0.0 if _ends_in_punctuation(before) else _NO_SPACE_COST
    return costs


def _ends_in_punctuation(piece: bytes) -> bool:
    return unicodedata.category(piece.decode(errors="replace")[-1]).startswith("P")


def move_to_recording(excerpt: Excerpt, segments: list[Segment]) -> None:
    """Put each segment, with its words, inside the unbroken piece that holds its speech."""
    pieces = excerpt.pieces()
    offsets = [0.0, *(splice * CHUNK_SECONDS for splice in excerpt.splices)]
    for segment in segments:
        index = max(bisect_right(offsets, excerpt.middle_of_speech(segment.start, segment.end)), 1)
        piece, offset = pieces[index - 1], offsets[index - 1]
        start, end = piece.start, piece.end
        for timed in (segment, *timed_words(segment)):
            timed.start = min(start + max(timed.start - offset, 0), end)
            timed.end = min(start + max(timed.end - offset, 0), end)
