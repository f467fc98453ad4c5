"""Groups timed text into subtitle cues and lines.

Every place between two units has a cost of breaking there, low at punctuation and pauses. Among
all the groupings that keep the layout's limits, dynamic programming finds the cheapest.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby, pairwise

from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.subtitles import pacing
from whisper_gpu.formats.subtitles.cue import Cue, runs_of
from whisper_gpu.formats.subtitles.rules import Rules
from whisper_gpu.formats.subtitles.units import Unit, split_units
from whisper_gpu.formats.text import channel_label, milliseconds, width
from whisper_gpu.results import Segment, TranscriptData, known_duration
from whisper_gpu.text.sentences import (
    CLAUSE_MARKS,
    CLOSING_QUOTES,
    SENTENCE_MARKS,
    binds_to_next,
    ends_sentence,
)

SILENCE = 1000  # milliseconds; a cue never spans a pause this long
_CLEAR_PAUSE = 400  # a pause this long is as good a break as a comma
_SLIGHT_OVERLAP = 0.5  # seconds by which a segment may be held back for the one before it to end

# The costs of a break, by where it falls.
_AFTER_SENTENCE = 0.0
_AFTER_CLAUSE = 2.0
_BETWEEN_PHRASES = 5.0
_AFTER_WORD = 8.0
_AFTER_CLINGING_WORD = 13.0
_WITHOUT_SPACE = 13.0
_INSIDE_NAME = 20.0  # as in "Mr. Brown" or "3. Oktober", even if the speaker hesitates there
# The costs of a cue.
_CUE = 2.0
_RUN_ON = 4.0  # for each sentence that ends inside it
_FULL = 3.0  # times the square of the share of its room that it fills, which evens cues out
_SCRAP = 3.0  # if it fills little of its room
_FLASH = 20.0  # times the share of the shortest duration that the next cue denies it
_RUSH = 20.0  # times the share of its reading time that the cues around it deny it
_BAD_WRAP = 0.7  # times how much worse than a break between phrases its last line break must be
# The costs of a line.
_LINE = 1000.0  # the fewest lines always win
_LONG_LINE = 20.0  # times the square of the share of its width that it fills

# English words that should not end a line, and those that start one well.
_CLINGING_WORD = re.compile(
    r"an?|the|of|to|in|on|at|by|for|with|from|and|or|but|my|your|his|its|our|their|i",
    re.IGNORECASE,
)
_PHRASE_OPENER = re.compile(
    r"and|or|but|that|which|who|when|where|while|how|if|because|as|to|in|at|for|with|from"
)
# Particles and endings are written in hiragana, and the next phrase seldom starts with it.
_JAPANESE_PHRASE_EDGE = re.compile("[\u3041-\u309f][^\u3041-\u309f]")

# Given where a group starts: each index before which it may stop, with the group's cost.
_Choices = Callable[[int], Iterator[tuple[int, float]]]


def lay_out(transcript: TranscriptData, layout: Layout) -> list[tuple[Cue, Rules]]:
    """Each channel has cues of its own, which overlap where people speak at once."""
    # Text that an alignment did not hear has no time to be shown in, unless it was edited.
    shown = [each for each in transcript.segments if not each.unheard or each.end > each.start]
    tracks = []
    for channel in dict.fromkeys(segment.channel for segment in shown):
        segments = [segment for segment in shown if segment.channel == channel]
        end = last_time(transcript, segments, layout)
        for track in _tracks(segments):
            tracks.append((split_units(track, end, transcript.language), end, channel))

    ruled: list[tuple[Cue, Rules]] = []
    for units, end, channel in tracks:
        if own := list(_lay_out_track(units, _labels(units, channel, len(tracks) > 1), layout)):
            pacing.lengthen(own, end)
            ruled += own
    pacing.close_gaps(ruled)
    return sorted(ruled, key=lambda pair: pair[0].start)


def last_time(transcript: TranscriptData, segments: list[Segment], layout: Layout) -> int:
    """How long the cues of these segments may stay, in milliseconds."""
    end = milliseconds(max(segment.end for segment in segments))
    if (duration := known_duration(transcript)) is None:
        return end + milliseconds(layout.min_cue_duration)
    return max(end, int(duration * 1000))


def _tracks(segments: list[Segment]) -> list[list[Segment]]:
    """Runs of segments that follow one another. One that overlaps goes to another run."""
    tracks: list[list[Segment]] = []
    for segment in sorted(segments, key=lambda segment: segment.start):
        latest_start = segment.start + min(_SLIGHT_OVERLAP, (segment.end - segment.start) / 4)
        if track := next((each for each in tracks if each[-1].end <= latest_start), None):
            track.append(segment)
        else:
            tracks.append([segment])
    return tracks


def _labels(units: list[Unit], channel: int | None, is_interleaved: bool) -> list[str]:
    """For each unit, the label of a cue that starts with it.

    A speaker is named at each change. Between the cues of several tracks, any cue may be one.
    """
    labels = []
    for index, unit in enumerate(units):
        is_change = is_interleaved or index == 0 or units[index - 1].speaker != unit.speaker
        name = f"{unit.speaker}: " if is_change else ""
        labels.append(name if unit.speaker else channel_label(channel))
    return labels


def _lay_out_track(
    track: list[Unit], labels: list[str], layout: Layout
) -> Iterator[tuple[Cue, Rules]]:
    """Each passage in one language has the rules of its own script."""
    for _, passage in groupby(zip(track, labels, strict=True), lambda pair: pair[0].language):
        units, its_labels = map(list, zip(*passage, strict=True))
        rules = Rules.of(layout, "".join(unit.text for unit in units))
        breaks = [_break_cost(*pair) for pair in pairwise(units)] + [0.0]
        indents = list(map(width, its_labels))
        choices = _cue_choices(units, breaks, rules, indents)
        for first, stop in _cheapest_groups(len(units), choices):
            own, label = units[first:stop], its_labels[first]
            lines = _break_lines(own, breaks[first:stop], rules.max_width, indents[first])
            yield (
                Cue(own[0].start, own[-1].end, runs_of(lines), label, own[0].speaker, lines),
                rules,
            )


def _break_cost(unit: Unit, following: Unit) -> float:
    text = unit.text.rstrip(CLOSING_QUOTES)
    if binds_to_next(unit.text, following.text, unit.language):
        return _INSIDE_NAME
    if ends_sentence(unit.text, following.text, unit.language):
        return _AFTER_SENTENCE
    if _CLINGING_WORD.fullmatch(text):
        cost = _AFTER_CLINGING_WORD
    elif text.endswith(SENTENCE_MARKS + CLAUSE_MARKS):
        cost = _AFTER_CLAUSE
    elif unit.ends_segment or _PHRASE_OPENER.fullmatch(following.text):
        cost = _BETWEEN_PHRASES
    elif following.spaced or _JAPANESE_PHRASE_EDGE.match(unit.text[-1] + following.text):
        cost = _AFTER_WORD
    else:
        cost = _WITHOUT_SPACE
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


def _cue_choices(
    units: list[Unit], breaks: list[float], rules: Rules, indents: list[int]
) -> _Choices:
    max_width, max_lines = rules.max_width, rules.max_lines
    max_units, longest, shortest = rules.max_units or len(units), rules.longest, rules.shortest
    column_time = 1000 / rules.max_cps / rules.character_width  # to read one, in milliseconds
    room = max_width * max_lines
    next_starts = [unit.start for unit in units[1:]] + [math.inf]
    earliest_wraps = _earliest_line_starts(units, max_width)

    def choices(first: int) -> Iterator[tuple[int, float]]:
        start, speaker, indent = units[first].start, units[first].speaker, indents[first]
        lines, column, filled, cost = 1, indent - units[first].spaced, indent, _CUE
        free_from = units[first - 1].end if first else start
        wrap = first  # the latest unit with which the last line can start
        for last in range(first, min(first + max_units, len(units))):
            unit = units[last]
            column += unit.spaced + unit.width
            if last > first:  # one unit always makes a cue, however wide or slow
                if column > max_width:
                    lines, column, wrap = lines + 1, unit.width, last
                if lines > max_lines or unit.end - start > longest or unit.speaker != speaker:
                    return
            filled += unit.spaced + unit.width
            share, shown = filled / room, next_starts[last] - start
            shape = _SCRAP if share < 0.15 else _FULL * share * share
            if shown < shortest:
                shape += _FLASH * (1 - shown / shortest)
            if (free := next_starts[last] - free_from) < filled * column_time:
                shape += _RUSH * (1 - free / (filled * column_time))
            if lines > 1:
                best_wrap = min(breaks[max(earliest_wraps[last] - 1, first) : wrap])
                shape += _BAD_WRAP * max(best_wrap - _BETWEEN_PHRASES, 0)
            yield last + 1, cost + shape + breaks[last]
            if next_starts[last] - unit.end >= SILENCE:
                return
            if breaks[last] == _AFTER_SENTENCE:
                cost += _RUN_ON

    return choices


def _earliest_line_starts(units: list[Unit], max_width: float) -> list[int]:
    """For each unit, the first unit of the longest line that can end with it."""
    rights = list(accumulate(unit.spaced + unit.width for unit in units))
    lefts = [right - unit.width for right, unit in zip(rights, units, strict=True)]
    return [bisect_left(lefts, right - max_width, hi=i) for i, right in enumerate(rights)]


def _break_lines(
    units: list[Unit], breaks: list[float], max_width: float, indent: int
) -> list[list[Unit]]:
    if max_width == math.inf:
        return [units]

    def choices(first: int) -> Iterator[tuple[int, float]]:
        column = (0 if first else indent) - units[first].spaced
        for last in range(first, len(units)):
            column += units[last].spaced + units[last].width
            if column > max_width and last > first:
                return
            yield last + 1, _LINE + breaks[last] + _LONG_LINE * min(column / max_width, 1) ** 2

    return [units[first:stop] for first, stop in _cheapest_groups(len(units), choices)]
