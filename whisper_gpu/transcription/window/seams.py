"""Words that two windows both heard.

A cut without a pause can divide a word, and a part that is decoded again starts at a loose
timestamp. The words stay if a pause lies between, if they come a third time, or if they are a whole
segment, since then they were said again.
"""

from collections.abc import Iterator
from itertools import accumulate

from whisper_gpu.formats.comparing import bare, terms
from whisper_gpu.results import Segment
from whisper_gpu.text.replacements import Edit

from ..editing import edited
from . import thresholds


def without_doubles(segments: list[Segment], previous: Segment | None) -> list[Segment]:
    """The segments without the second copy of such words. `previous` comes just before them."""

    def find(text: str) -> Iterator[Edit]:
        starts = accumulate((len(segment.text) for segment in segments), initial=0)
        for start, before, segment in zip(starts, [previous, *segments], segments, strict=False):
            if before and (length := _doubled_length(before, segment)):
                yield Edit(start, start + length, "")

    return edited(segments, find)


def _doubled_length(before: Segment, after: Segment) -> int:
    """The characters at the start of one window's text that end the text of the one before."""
    if before.seek == after.seek or after.start - before.end >= thresholds.SEAM_PAUSE:
        return 0
    opening = terms(after.text)
    ending, start = list(map(bare, terms(before.text))), list(map(bare, opening))
    for count in range(1, min(len(ending) - 1, len(start), thresholds.MOST_DOUBLED) + 1):
        if (words := start[:count]) == ending[-count:]:
            is_refrain = words in (ending[-2 * count : -count], start[count : 2 * count])
            return 0 if is_refrain else sum(map(len, opening[:count]))
    return 0
