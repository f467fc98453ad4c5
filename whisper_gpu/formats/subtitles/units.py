"""Cuts a transcript into the smallest pieces that a subtitle keeps together, and times them.

The text always comes from the segments, so no word can be lost. Their words supply only times.
"""

from dataclasses import dataclass

from whisper_gpu.formats.text import milliseconds, one_line, speaker_name, width
from whisper_gpu.formats.timing import LetterClock, fitted_words
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.text.scripts import UNSPACED, unbreakable_pieces

_SHORTEST_UNIT = 10  # milliseconds; so that no cue is empty, whichever units it gets


@dataclass(slots=True)
class Unit:
    """A word with its punctuation or, in a script without spaces, about one character."""

    text: str
    width: int
    spaced: bool  # a space parts it from the unit before
    start: int  # milliseconds
    end: int
    language: str | None
    speaker: str = ""
    ends_segment: bool = False


def split_units(segments: list[Segment], end: int, language: str | None) -> list[Unit]:
    """The whole text, at times that rise, never overlap, and do not pass `end` milliseconds."""
    units: list[Unit] = []
    for segment in segments:
        new = _segment_units(segment, segment.language or language)
        if new:
            if units and not segment.text[0].isspace():
                new[0].spaced = not UNSPACED.search(units[-1].text[-1] + new[0].text[0])
            new[-1].ends_segment = True
            units += new
    _put_in_order(units, end)
    return units


def has_word_times(segment: Segment) -> bool:
    return bool(timed_words(segment)) or not one_line(segment.text)


def _segment_units(segment: Segment, language: str | None) -> list[Unit]:
    text = one_line(segment.text)
    if not text:
        return []
    clock = LetterClock(fitted_words(segment))
    units, stop, speaker = [], 0, speaker_name(segment)
    for piece, spaced in unbreakable_pieces(text):
        first, stop = stop, stop + len(piece) - piece.count(" ")
        start, end = map(milliseconds, clock.span(first, stop))
        units.append(Unit(piece, width(piece), spaced, start, end, language, speaker))
    return units


def _put_in_order(units: list[Unit], end: int) -> None:
    shortest = max(1, min(_SHORTEST_UNIT, end // max(len(units), 1)))
    time = 0
    for unit in units:
        unit.start = max(unit.start, time)
        unit.end = time = max(unit.end, unit.start + shortest)
    time = max(end, shortest * len(units))
    for unit in reversed(units):
        unit.end = min(unit.end, time)
        unit.start = time = min(unit.start, unit.end - shortest)
