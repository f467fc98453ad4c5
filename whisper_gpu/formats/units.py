"""Cuts a transcript into the smallest pieces that a subtitle keeps together, and times them.

The text always comes from the segments, so no word can be lost. Their words supply only times.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from whisper_gpu.formats.text import UNSPACED, milliseconds, one_line, width
from whisper_gpu.formats.timing import LetterClock, fitted_words
from whisper_gpu.results import Segment, timed_words

_SHORTEST_UNIT = 10  # milliseconds; so that no cue is empty, whichever units it gets

# Beyond marks and closing punctuation: small kana, length and repeat signs, trailing vowels.
_NEVER_FIRST = frozenset("ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮーゝゞヽヾ々ะาำๆະາຳ")
# Beyond opening punctuation: vowels written before their consonant, and consonant stackers.
_NEVER_LAST = frozenset("เแโใไເແໂໃໄ\u1039\u17d2")
_CLOSING = frozenset("!?:;»%.,…")  # French sets some of these off with a space
_OPENING = frozenset("«¿¡-")


@dataclass(slots=True)
class Unit:
    """A word with its punctuation or, in a script without spaces, about one character."""

    text: str
    width: int
    spaced: bool  # a space parts it from the unit before
    start: int  # milliseconds
    end: int
    ends_segment: bool = False


def split_units(segments: list[Segment], end: int) -> list[Unit]:
    """The whole text, at times that rise, never overlap, and do not pass `end` milliseconds."""
    units: list[Unit] = []
    for segment in segments:
        new = _segment_units(segment)
        if new:
            if units and not segment.text[0].isspace():
                new[0].spaced = not UNSPACED.search(units[-1].text[-1] + new[0].text[0])
            new[-1].ends_segment = True
            units += new
    _put_in_order(units, end)
    return units


def has_word_times(segment: Segment) -> bool:
    return bool(timed_words(segment)) or not one_line(segment.text)


def _segment_units(segment: Segment) -> list[Unit]:
    text = one_line(segment.text)
    if not text:
        return []
    clock = LetterClock(fitted_words(segment))
    units, stop = [], 0
    for piece, spaced in _pieces(text):
        first, stop = stop, stop + len(piece) - piece.count(" ")
        start, end = map(milliseconds, clock.span(first, stop))
        units.append(Unit(piece, width(piece), spaced, start, end))
    return units


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Each unit's text, and whether a space comes before it."""
    for word in _spaced_words(text):
        if not UNSPACED.search(word):
            yield word, True
            continue
        cuts = [i for i in range(1, len(word)) if _may_cut(word[i - 1], word[i])]
        for first, stop in pairwise([0, *cuts, len(word)]):
            yield word[first:stop], first == 0


def _spaced_words(text: str) -> list[str]:
    """Split at spaces, but keep a mark that stands alone with the word that it belongs to."""
    words: list[str] = []
    for word in text.split(" "):
        belongs = words and (word in _CLOSING or words[-1] in _OPENING)
        if belongs and not UNSPACED.search(words[-1] + word):
            words[-1] += " " + word
        else:
            words.append(word)
    return words


def _may_cut(before: str, after: str) -> bool:
    kind_before, kind_after = unicodedata.category(before), unicodedata.category(after)
    return bool(
        UNSPACED.search(before + after)
        and before not in _NEVER_LAST
        and after not in _NEVER_FIRST
        and kind_before not in ("Ps", "Pi", "Cf")
        and kind_after not in ("Pe", "Pf", "Po", "Mn", "Mc", "Me", "Cf")
    )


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
