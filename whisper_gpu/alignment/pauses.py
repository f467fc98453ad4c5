"""Puts the edges of words on the pauses beside them.

The model's attention is vague at a pause: a word may take in the pause before it, or start well
into the speech after it. The voice detector knows those edges to a few hundredths of a second.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from whisper_gpu.results import Word

from . import thresholds
from .script import ScriptWord
from .speech import Bursts

_Timed = Word | ScriptWord


def fit_to_speech(words: Sequence[_Timed], bursts: Bursts) -> None:
    """The first word of a burst starts with it, and the last one ends with it."""
    starts, ends = bursts
    for before, after in pairwise(chain([None], _in_bursts(words, bursts), [None])):
        if before and after and before[2] == after[1]:
            continue
        if before and ends[before[2]] - before[0].end <= thresholds.STRETCH:
            before[0].end = ends[before[2]]
        if after and after[0].start - starts[after[1]] <= thresholds.STRETCH:
            after[0].start = starts[after[1]]


def _in_bursts(words: Sequence[_Timed], bursts: Bursts) -> Iterator[tuple[_Timed, int, int]]:
    """Each word with its first and last burst, once it has been cut back to those."""
    starts, ends = bursts
    for word in words:
        first, last = bisect_right(ends, word.start), bisect_right(starts, word.end) - 1
        if first > last:  # the detector can miss a soft word
            continue
        if first < last:
            touched = range(first, last + 1)
            shares = {i: min(word.end, ends[i]) - max(word.start, starts[i]) for i in touched}
            least = min(max(shares.values()), thresholds.OVERHANG)
            held = [i for i in touched if shares[i] >= least]
            first, last = held[0], held[-1]
        word.start, word.end = max(word.start, starts[first]), min(word.end, ends[last])
        yield word, first, last


def fill_empty_bursts(words: Sequence[ScriptWord], bursts: Bursts) -> None:
    """A word that stands alone between two pauses is often squeezed in before the next word."""
    starts, ends = bursts
    last_end = 0.0
    for word in (word for word in words if word.is_spoken):
        index = bisect_right(ends, word.start) - 1  # the burst before it
        if word.end - word.start < thresholds.SQUEEZED and index >= 0:
            start, end = starts[index], ends[index]
            if end - start <= thresholds.ONE_WORD and last_end <= start:
                word.start, word.end = start, end
        last_end = word.end
