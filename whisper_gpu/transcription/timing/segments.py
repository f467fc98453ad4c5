"""Where a window's text divides into segments: at its timestamp tokens, or else at its pauses.

A place is an index between two text tokens. `times` says when each text token starts on the
excerpt's clock, and then when the last one ends.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from whisper_gpu.results import Segment, joined_segments
from whisper_gpu.text.sentences import binds_to_next, ends_sentence
from whisper_gpu.text.tokens import end_of_character, ends_in_punctuation, find_breaks
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import CHUNK_SECONDS, Excerpt, runs
from . import thresholds

TIMESTAMP_SECONDS = 0.02  # between two timestamp tokens, and two frames of the alignment
_WORD_TOKENS = 8  # enough to hold the word on either side of a place

Span = tuple[float, float, list[int]]  # a segment's start, end and tokens
Pause = tuple[float, float]  # start and end


def text_tokens(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[int]:
    eot = tokenizer.eot
    return [token for token in tokens if token < eot]


def timestamp_seconds(tokenizer: Tokenizer, token: int) -> float:
    """A timestamp's time in its window, or 0 for any other token."""
    return max(token - tokenizer.timestamp_begin, 0) * TIMESTAMP_SECONDS


def split_at_timestamps(tokenizer: Tokenizer, tokens: list[int]) -> tuple[list[Span], list[int]]:
    """The segments that a timestamp closes, and the tokens that are left after them."""
    begin = tokenizer.timestamp_begin
    cuts = [i for i in range(1, len(tokens)) if tokens[i] >= begin and tokens[i - 1] >= begin]
    *closed, rest = (tokens[first:stop] for first, stop in pairwise([0, *cuts, len(tokens)]))
    if len(rest) >= 2 and rest[-2] < begin <= rest[-1]:
        closed, rest = [*closed, rest], []
    return [
        (timestamp_seconds(tokenizer, run[0]), timestamp_seconds(tokenizer, run[-1]), run)
        for run in closed
    ], rest


def split_at_pauses(
    tokenizer: Tokenizer,
    excerpt: Excerpt,
    text: list[int],
    times: list[float],
    language: str | None = None,
) -> list[Span]:
    """A segment for each sentence, or for each part of one that is long or has a long pause."""
    costs = break_costs(tokenizer, text)
    pauses = _place_pauses(tokenizer, excerpt, text, times)

    def around(place: int) -> tuple[str, str]:
        sides = text[max(place - _WORD_TOKENS, 0) : place], text[place : place + _WORD_TOKENS]
        before, after = (tokenizer.to_bytes(side).decode(errors="ignore") for side in sides)
        return before, after

    def pause_at(place: int) -> Pause:
        return pauses.get(place, (times[place], times[place]))

    def divide(first: int, stop: int) -> list[int]:
        """Where each part starts. A cut favours a pause, punctuation, and the middle."""
        start, end = pause_at(first)[1], pause_at(stop)[0]
        inside = [place for place in costs if first < place < stop]
        if end - start <= thresholds.LONGEST_SEGMENT or not inside:
            return [first]

        def merit(place: int) -> float:
            before, after = pause_at(place)
            off_centre = thresholds.OFF_CENTRE_COST * abs((before - start) / (end - start) - 0.5)
            return after - before + thresholds.MARK_BONUS * (costs[place] == 0) - off_centre

        ranked = sorted(inside, key=merit, reverse=True)
        cut = next((p for p in ranked if not binds_to_next(*around(p), language)), inside[0])
        return divide(first, cut) + divide(cut, stop)

    sentence_ends = {0, len(text)} | {
        place
        for place, (start, end) in pauses.items()
        if end - start >= thresholds.LONG_PAUSE or ends_sentence(*around(place), language)
    }
    cuts = [cut for first, stop in pairwise(sorted(sentence_ends)) for cut in divide(first, stop)]
    spans, end = [], 0.0
    for first, stop in pairwise([*cuts, len(text)]):
        start = max(pause_at(first)[1], end)
        end = max(pause_at(stop)[0], start)
        spans.append((start, end, text[first:stop]))
    return spans


def rejoin_names(segments: Sequence[Segment], language: str) -> list[Segment]:
    """Undo the model's own cuts after a title or an initial, unless a long pause lies there."""
    joined = list(segments[:1])
    for before, segment in pairwise(segments):
        is_close = segment.start - before.end < thresholds.LONG_PAUSE
        if is_close and binds_to_next(before.text, segment.text, language):
            joined[-1] = joined_segments([joined[-1], segment])
        else:
            joined.append(segment)
    return joined


def break_costs(tokenizer: Tokenizer, text: list[int]) -> dict[int, float]:
    """The places where the text may be divided, with the cost of each in seconds."""
    breaks = find_breaks(tokenizer.pieces(text))
    return {place: thresholds.BREAK_COSTS[kind] for place, kind in breaks.items()}


def find_pauses(excerpt: Excerpt) -> list[Pause]:
    return [
        (first * CHUNK_SECONDS, stop * CHUNK_SECONDS)
        for first, stop in runs(~excerpt.speaking)
        if (stop - first) * CHUNK_SECONDS >= thresholds.SHORTEST_PAUSE
    ]


def place_gaps(
    tokenizer: Tokenizer, text: list[int], times: list[float], gaps: Sequence[Pause]
) -> list[int]:
    """The place in the text of each gap in its speech. Speech lies on both sides of every gap.

    The places are chosen together (Viterbi): each is near its gap, and a stretch of speech that
    they leave without any word has a cost.
    """
    if not gaps:
        return []
    costs = dict(sorted(break_costs(tokenizer, text).items()))
    places, penalties, at = np.array(list(costs)), np.array(list(costs.values())), np.array(times)
    # Each place spans a range of time, because the alignment gives a mark part of the pause that
    # follows it, and gives the first word all the silence before it.
    pieces = [b"", *tokenizer.pieces(text)]
    earliest = at[[place - ends_in_punctuation(pieces[place]) for place in costs]]
    latest = at[places]
    latest[0], latest[-1] = max(times[1] - thresholds.SHORT_WORD, times[0]), math.inf

    # For each gap and each place, the least cost of the gaps so far if this one is put there.
    totals = [np.where(places == 0, 0.0, math.inf)]
    for start, end in gaps:
        from_earlier = np.minimum.accumulate(np.append(math.inf, totals[-1][:-1]))
        so_far = np.minimum(from_earlier, totals[-1] + thresholds.WORDLESS_COST)
        late, early = earliest - end, start - latest
        distances = np.maximum(thresholds.LATE_BREAK * late, early).clip(min=0)
        totals.append(so_far + distances + penalties)
    chosen = [len(places) - 1]
    for total in reversed(totals[1:]):
        total[chosen[-1]] += thresholds.WORDLESS_COST
        chosen.append(int(total[: chosen[-1] + 1].argmin()))
    return places[chosen[:0:-1]].tolist()


def _place_pauses(
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> dict[int, Pause]:
    """The voice detector's pauses, each under its place in the text."""
    found, pieces, last = find_pauses(excerpt), tokenizer.pieces(text), len(text)
    inner = [(start, end) for start, end in found if start > 0 and end < excerpt.duration]
    places = dict(zip(inner, place_gaps(tokenizer, text, times, inner), strict=True))
    pauses: dict[int, Pause] = {last: (excerpt.duration, excerpt.duration)}
    for start, end in found:
        place = places.get((start, end), 0 if start == 0 else last)
        # The detector can miss words, so the pause is narrowed to leave room for those beside it.
        start = max(start, times[max(place - 2, 0)] + thresholds.SHORT_WORD)
        if place < last:
            end = min(end, times[end_of_character(pieces, place)]) - thresholds.DETECTOR_LAG
        known = pauses.get(place, (start, end))
        pauses[place] = min(known[0], start, max(end, 0)), max(known[1], end, 0)
    return pauses
