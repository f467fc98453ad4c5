"""Speaker labels against references. Labels are matched one to one, in the way that errs least."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

COLLAR = 0.25  # seconds that are forgiven on each side of a boundary in the reference

Span = tuple[float, float, str]  # start, end and speaker
Said = tuple[str, str]  # a word and its speaker


class TimeErrors(NamedTuple):
    """Seconds. Where two people speak at once, both count."""

    missed: float
    false: float
    confused: float
    speech: float


def time_errors(reference: Sequence[Span], found: Sequence[Span]) -> TimeErrors:
    """The parts of the diarization error, over the whole recording."""
    collars = [(time - COLLAR, time + COLLAR, "") for span in reference for time in span[:2]]
    edges = np.unique([time for span in (*reference, *found, *collars) for time in span[:2]])
    expected, heard = _who_speaks(reference, edges), _who_speaks(found, edges)
    seconds = np.diff(edges) * ~_who_speaks(collars, edges).any(0)
    n_expected, n_heard = expected.sum(0), heard.sum(0)
    return TimeErrors(
        missed=float((n_expected - n_heard).clip(min=0) @ seconds),
        false=float((n_heard - n_expected).clip(min=0) @ seconds),
        confused=np.minimum(n_expected, n_heard) @ seconds - _matched(expected * seconds @ heard.T),
        speech=float(n_expected @ seconds),
    )


def word_errors(reference: Sequence[Said], found: Sequence[Said]) -> tuple[int, int]:
    """The words with the wrong speaker, and all that were heard, rightly or as another word."""
    pairs = Counter[tuple[str, str]]()
    for edit in Levenshtein.opcodes([word for word, _ in reference], [word for word, _ in found]):
        if edit.tag in ("equal", "replace"):
            expected = reference[edit.src_start : edit.src_end]
            heard = found[edit.dest_start : edit.dest_end]
            pairs.update((one[1], other[1]) for one, other in zip(expected, heard, strict=True))
    rows, columns = ({pair[side] for pair in pairs} for side in (0, 1))
    counts = np.array([[pairs[row, column] for column in columns] for row in rows], ndmin=2)
    return pairs.total() - round(_matched(counts)), pairs.total()


def _who_speaks(spans: Sequence[Span], edges: np.ndarray) -> np.ndarray:
    """(speakers, the stretches between edges) of booleans."""
    speakers = sorted({speaker for _, _, speaker in spans})
    speaks = np.zeros((len(speakers), max(len(edges) - 1, 0)), bool)
    for start, end, speaker in spans:
        speaks[speakers.index(speaker), slice(*edges.searchsorted([start, end]))] = True
    return speaks


def _matched(shared: np.ndarray) -> float:
    return float(shared[linear_sum_assignment(shared, maximize=True)].sum())
