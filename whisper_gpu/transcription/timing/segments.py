"""Where a window's text divides into segments: at its timestamp tokens, or else at its pauses.

A place is an index between two text tokens. `times` says when each text token starts on the
excerpt's clock, and then when the last one ends.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from whisper_gpu.text.sentences import has_sentence_mark, may_be_abbreviation
from whisper_gpu.text.tokens import find_breaks
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import CHUNK_SECONDS, Excerpt, runs
from . import thresholds

TIMESTAMP_SECONDS = 0.02  # between two timestamp tokens, and two frames of the alignment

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
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> list[Span]:
    """A segment for each sentence, or for each part of one that is long or has a long pause."""
    costs = break_costs(tokenizer, text)
    pauses = _place_pauses(excerpt, costs, times)

    def text_before(place: int) -> str:
        return tokenizer.to_bytes(text[max(place - 4, 0) : place]).decode(errors="ignore")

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
            has_mark = costs[place] == 0 and not may_be_abbreviation(text_before(place))
            off_centre = thresholds.OFF_CENTRE_COST * abs((before - start) / (end - start) - 0.5)
            return after - before + thresholds.MARK_BONUS * has_mark - off_centre

        cut = max(inside, key=merit)
        return divide(first, cut) + divide(cut, stop)

    sentence_ends = {0, len(text)} | {
        place
        for place, (start, end) in pauses.items()
        if end - start >= thresholds.LONG_PAUSE or has_sentence_mark(text_before(place))
    }
    cuts = [cut for first, stop in pairwise(sorted(sentence_ends)) for cut in divide(first, stop)]
    spans, end = [], 0.0
    for first, stop in pairwise([*cuts, len(text)]):
        start = max(pause_at(first)[1], end)
        end = max(pause_at(stop)[0], start)
        spans.append((start, end, text[first:stop]))
    return spans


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


def _place_pauses(
    excerpt: Excerpt, costs: dict[int, float], times: list[float]
) -> dict[int, Pause]:
    """The voice detector's pauses, each under the place in the text that lies nearest to it."""
    places, penalties = np.array(list(costs)), np.array(list(costs.values()))
    last, at = len(times) - 1, np.array(times)
    # Each place spans a range of time, because the alignment gives a mark part of the pause that
    # follows it, and gives the first word all the silence before it.
    earliest = at[(places - (penalties == 0)).clip(min=0)]
    latest = np.where(places == 0, max(times[1] - thresholds.SHORT_WORD, 0), at[places])
    latest[places == last] = excerpt.duration
    penalties[(places == 0) | (places == last)] = thresholds.EDGE_COST

    pauses: dict[int, Pause] = {last: (excerpt.duration, excerpt.duration)}
    for start, end in find_pauses(excerpt):
        distances = np.maximum(earliest - end, start - latest).clip(min=0) + penalties
        place = 0 if start == 0 else last if end >= excerpt.duration else places[distances.argmin()]
        # The detector can miss words, so the pause is narrowed to leave room for those beside it.
        start = max(start, times[max(place - 2, 0)] + thresholds.SHORT_WORD)
        end = min(end, times[place + 1]) - thresholds.DETECTOR_LAG if place < last else end
        known = pauses.get(place, (start, end))
        pauses[int(place)] = min(known[0], start, max(end, 0)), max(known[1], end, 0)
    return pauses
