"""Words that two windows both heard.

A cut without a pause can divide a word, and a part that is decoded again starts at a loose
timestamp. The words stay if a pause lies between, if they come a third time, or if they are the
whole segment before the seam, since then they were said again.
"""

from collections.abc import Iterator
from itertools import accumulate

import regex

from whisper_gpu.results import Segment
from whisper_gpu.text.edits import Edit, capitalising
from whisper_gpu.text.sentences import ends_sentence

from ..editing import edited
from . import thresholds

# What lies between spaces, so that "it" is not found in "it's", nor "3" in "3.5". A Chinese
# character is a word too. A letter of kana or Thai is not: it matches too often by chance.
_WORD = regex.compile(r"\s*(?:\p{Han}\p{P}*|[^\s\p{Han}]+)")
_EDGES = regex.compile(r"^[\s\p{P}]+|\p{P}+$")


def without_doubles(segments: list[Segment], previous: Segment | None) -> list[Segment]:
    """The segments without the second copy of such words. `previous` comes just before them."""

    def find(text: str) -> Iterator[Edit]:
        starts = accumulate((len(segment.text) for segment in segments), initial=0)
        for start, before, segment in zip(starts, [previous, *segments], segments, strict=False):
            if before and (length := _doubled_length(before, segment)):
                yield Edit(start, start + length, "")
                if segment.text[length:] and ends_sentence(before.text, segment.text):
                    yield from capitalising(text, start + length)

    return edited(segments, find)


def _doubled_length(before: Segment, after: Segment) -> int:
    """The characters at the start of one window's text that end the text of the one before."""
    if before.seek == after.seek or after.start - before.end >= thresholds.SEAM_PAUSE:
        return 0
    opening = _WORD.findall(after.text)
    ending, start = list(map(_bare, _WORD.findall(before.text))), list(map(_bare, opening))
    for count in range(1, min(len(ending) - 1, len(start), thresholds.MOST_DOUBLED) + 1):
        if (words := start[:count]) == ending[-count:]:
            is_refrain = words in (ending[-2 * count : -count], start[count : 2 * count])
            return 0 if is_refrain else sum(map(len, opening[:count]))
    return 0


def _bare(word: str) -> str:
    return _EDGES.sub("", word).casefold()
