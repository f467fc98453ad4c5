"""Groups timed text into subtitle cues and lines.

Every place between two units has a cost of breaking there, low at punctuation and pauses. Among
all the groupings that keep the layout's limits, dynamic programming finds the cheapest.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.text import milliseconds
from whisper_gpu.formats.units import Unit, recording_end, split_units
from whisper_gpu.results import Transcript

SILENCE = 1000  # milliseconds; a cue never spans a pause this long
_CLEAR_PAUSE = 400  # a pause this long is as good a break as a comma

# The costs of a break, by what comes before it.
_AFTER_SENTENCE = 0.0
_AFTER_CLAUSE = 2.0
_AFTER_SEGMENT = 6.0
_AFTER_WORD = 8.0
_AFTER_CLINGING_WORD = 13.0
_WITHOUT_SPACE = 13.0
# The costs of a cue.
_CUE = 2.0
_RUN_ON = 4.0  # for each sentence that ends inside it
_FULL = 3.0  # times the square of the share of its room that it fills, which evens cues out
_SCRAP = 3.0  # if it fills little of its room
_FLASH = 20.0  # times the share of the shortest duration that the next cue denies it
# The costs of a line.
_LINE = 1000.0  # the fewest lines always win
_LONG_LINE = 20.0  # times the square of the share of its width that it fills

_SENTENCE_MARKS = tuple(".!?…。\uff01\uff1f؟।॥။។")
_CLAUSE_MARKS = tuple(",;:—\u2013、\uff0c\uff1b\uff1a،؛၊")
_QUOTES = "\"'”\u2019» )]」』\uff09"
_CLINGING_WORDS = frozenset(
    "a an the of to in on at by for with from and or but my your his its our their i "  # noqa: SIM905
    "mr. mrs. ms. dr. st. prof. mr mrs".split()
)

# Given where a group starts: each index before which it may stop, with the group's cost.
_Choices = Callable[[int], Iterator[tuple[int, float]]]


@dataclass(slots=True)
class Cue:
    start: int  # milliseconds
    end: int
    lines: list[list[Unit]]


def lay_out(transcript: Transcript, layout: Layout) -> list[Cue]:
    units = split_units(transcript)
    if not units:
        return []
    breaks = [_break_cost(*pair) for pair in pairwise(units)] + [0.0]
    cues = []
    for first, stop in _cheapest_groups(len(units), _cue_choices(units, breaks, layout)):
        lines = _break_lines(units[first:stop], breaks[first:stop], layout.max_line_width)
        cues.append(Cue(units[first].start, units[stop - 1].end, lines))
    _fit_durations(cues, layout, recording_end(transcript))
    return cues


def _break_cost(unit: Unit, following: Unit) -> float:
    text = unit.text.rstrip(_QUOTES)
    if text.lower() in _CLINGING_WORDS:
        cost = _AFTER_CLINGING_WORD
    elif text.endswith(_SENTENCE_MARKS) and not following.text[0].islower():
        return _AFTER_SENTENCE
    elif text.endswith(_SENTENCE_MARKS + _CLAUSE_MARKS):
        cost = _AFTER_CLAUSE
    elif unit.ends_segment:
        cost = _AFTER_SEGMENT
    else:
        cost = _AFTER_WORD if following.spaced else _WITHOUT_SPACE
    pause = min((following.start - unit.end) / _CLEAR_PAUSE, 1)
    return cost - pause * (cost - _AFTER_CLAUSE + 1)


def _cheapest_groups(count: int, choices: _Choices) -> list[tuple[int, int]]:
    """Part range(count) into runs, as (first, stop), whose costs have the least sum."""
    least = [0.0] + [math.inf] * count  # of grouping all that comes before an index
    opened_at = [0] * (count + 1)
    for first in range(count):
        so_far = least[first]
        for stop, cost in choices(first):
            if so_far + cost < least[stop]:
                least[stop], opened_at[stop] = so_far + cost, first
    edges = [count]
    while edges[-1]:
        edges.append(opened_at[edges[-1]])
    return list(pairwise(reversed(edges)))


def _cue_choices(units: list[Unit], breaks: list[float], layout: Layout) -> _Choices:
    max_width, max_lines = layout.max_line_width or math.inf, layout.max_line_count or math.inf
    max_units = layout.max_words_per_line or len(units)
    longest, shortest = map(milliseconds, (layout.max_cue_duration, layout.min_cue_duration))
    room = max_width * max_lines
    next_starts = [unit.start for unit in units[1:]] + [math.inf]

    def choices(first: int) -> Iterator[tuple[int, float]]:
        start = units[first].start
        lines, column, filled, cost = 1, -units[first].spaced, 0, _CUE
        for last in range(first, min(first + max_units, len(units))):
            unit = units[last]
            column += unit.spaced + unit.width
            if last > first:  # one unit always makes a cue, however wide or slow
                if column > max_width:
                    lines, column = lines + 1, unit.width
                if lines > max_lines or unit.end - start > longest:
                    return
            filled += unit.spaced + unit.width
            share, shown = filled / room, next_starts[last] - start
            shape = _SCRAP if share < 0.15 else _FULL * share * share
            flash = _FLASH * (1 - shown / shortest) if shown < shortest else 0
            yield last + 1, cost + shape + flash + breaks[last]
            if next_starts[last] - unit.end >= SILENCE:
                return
            if breaks[last] == _AFTER_SENTENCE:
                cost += _RUN_ON

    return choices


def _break_lines(units: list[Unit], breaks: list[float], max_width: int | None) -> list[list[Unit]]:
    if max_width is None:
        return [units]

    def choices(first: int) -> Iterator[tuple[int, float]]:
        column = -units[first].spaced
        for last in range(first, len(units)):
            column += units[last].spaced + units[last].width
            if column > max_width and last > first:
                return
            yield last + 1, _LINE + breaks[last] + _LONG_LINE * min(column / max_width, 1) ** 2

    return [units[first:stop] for first, stop in _cheapest_groups(len(units), choices)]


def _fit_durations(cues: list[Cue], layout: Layout, end: int) -> None:
    longest, shortest = map(milliseconds, (layout.max_cue_duration, layout.min_cue_duration))
    limits = [cue.start for cue in cues[1:]] + [max(end, cues[-1].end)]
    for cue, limit in zip(cues, limits, strict=True):
        cue.end = min(max(cue.end, cue.start + shortest), cue.start + longest, limit)
    # The last cue cannot outlast the recording, so it comes on early instead.
    last, earliest = cues[-1], cues[-2].end if len(cues) > 1 else 0
    last.start = max(min(last.start, last.end - shortest), earliest)
