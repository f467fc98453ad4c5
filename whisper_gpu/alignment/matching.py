"""Pairs the letters of two long texts that mostly agree, though either may lack whole passages.

As in aligning genomes, exact matches are chained into anchors, and only the short stretches between
anchors need dynamic programming. Edit distance alone would scatter a missing passage's neighbours
over it, so skipping costs the same however far it goes.
"""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from . import thresholds
from .thresholds import SEED

UNPAIRED = -1


class Letters(NamedTuple):
    text: str
    edges: np.ndarray  # (words + 1,) where each word starts, and then where the last ends
    cuts: np.ndarray  # (letters + 1,) the cost of starting or ending a skip before each letter

    @classmethod
    def of(cls, words: list[str], cuts: list[int]) -> "Letters":
        """`cuts` has the cost before each word."""
        edges = np.array(list(accumulate(map(len, words), initial=0)))
        costs = np.full(edges[-1] + 1, thresholds.CUT_IN_WORD, np.int32)
        costs[edges] = [*cuts, 0]
        return cls("".join(words), edges, costs)

    @property
    def codes(self) -> np.ndarray:
        return np.frombuffer(self.text.encode(), np.uint8)

    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each word starts that has SEED letters from there on, and those letters."""
        starts = self.edges[self.edges <= len(self.text) - SEED]
        return starts, self.codes[starts[:, None] + np.arange(SEED)].view(f"S{SEED}")[:, 0]


class _Anchor(NamedTuple):
    script: int  # its first letter in each text
    heard: int
    length: int


def pair_letters(script: Letters, heard: Letters) -> np.ndarray:
    """For each letter of the script, the heard one in its place, or UNPAIRED. Pairs never cross."""
    pairs = np.full(len(script.text), UNPAIRED)
    chain = _longest_chain(*_seeds(script, heard))
    anchors = _trusted(_joined(_unambiguous(chain, script.text, heard.text)))
    for at, there, length in anchors:
        pairs[at : at + length] = np.arange(there, there + length)

    codes = script.codes, heard.codes
    ends = _Anchor(0, 0, 0), _Anchor(len(script.text), len(heard.text), 0)
    for before, after in pairwise([ends[0], *anchors, ends[1]]):
        at, there = before.script + before.length, before.heard + before.length
        sizes = after.script - at, after.heard - there
        if max(sizes) <= thresholds.SLIP and abs(sizes[0] - sizes[1]) <= 2:
            texts = script.text[at : after.script], heard.text[there : after.heard]
            for edit in Levenshtein.opcodes(*texts):
                if edit.tag in ("equal", "replace"):
                    others = range(there + edit.dest_start, there + edit.dest_end)
                    pairs[at + edit.src_start : at + edit.src_end] = others
            continue
        # An anchor may have run on by chance into a passage that is to be skipped.
        back, on = min(before.length // 2, SEED), min(after.length // 2, SEED)
        rows, columns = _near(at - back, after.script + on), _near(there - back, after.heard + on)
        pairs[rows[:-1]] = UNPAIRED
        sides = (
            _Side(codes[0][rows[:-1]], script.cuts[rows]),
            _Side(codes[1][columns[:-1]], heard.cuts[columns]),
        )
        found_rows, found_columns = _best_path(*sides)
        pairs[rows[found_rows]] = columns[found_columns]
    return pairs


def _seeds(script: Letters, heard: Letters) -> tuple[list[int], list[int]]:
    """The places in both texts at which a word starts with the same SEED letters.

    They are in the script's order, and those of one place in the script run backwards.
    """
    (own, own_seeds), (others, other_seeds) = script.seeds(), heard.seeds()
    kinds, kind_of = np.unique(np.concatenate([own_seeds, other_seeds]), return_inverse=True)
    own_kinds, other_kinds = np.split(kind_of, [len(own)])
    n_others = np.bincount(other_kinds, minlength=len(kinds))
    n_pairs = np.bincount(own_kinds, minlength=len(kinds)) * n_others

    # The rarest seeds are taken, until there are enough pairs.
    enough, rarest = thresholds.PAIRS_A_SEED * len(heard.edges), n_pairs.argsort(kind="stable")
    is_taken = n_pairs <= enough
    is_taken[rarest] &= n_pairs[rarest].cumsum() - n_pairs[rarest] <= enough

    counts = (n_others * is_taken)[own_kinds]
    back = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    lasts = (n_others.cumsum() - 1)[own_kinds].repeat(counts)
    by_kind = others[other_kinds.argsort(kind="stable")]
    return own.repeat(counts).tolist(), by_kind[lasts - back].tolist()


def _longest_chain(ats: list[int], theres: list[int]) -> list[tuple[int, int]]:
    """The most seeds that are in the same order in both texts, by patience sorting."""
    least: list[int] = []  # for each length of chain, the earliest heard letter that can end it
    latest: list[int] = []  # and the last seed so far that ends such a chain
    rivals = []  # for each seed, the one before it that ends a chain as long, or -1
    for index, there in enumerate(theres):
        if (length := bisect_left(least, there)) == len(least):
            least.append(there)
            latest.append(-1)
        rivals.append(latest[length])
        least[length], latest[length] = there, index

    # Where text repeats, several seeds can be a link. The one most in line with the next is taken.
    chain: list[tuple[int, int]] = []
    at = there = sys.maxsize
    for index in reversed(latest):
        best, least_shift = index, math.inf
        while index >= 0 and theres[index] < there:
            shift = abs(ats[index] - theres[index] - at + there) if chain else 0
            if ats[index] < at and shift <= least_shift:
                best, least_shift = index, shift
            index = rivals[index]
        at, there = ats[best], theres[best]
        chain.append((at, there))
    return chain[::-1]


def _unambiguous(chain: list[tuple[int, int]], script: str, heard: str) -> list[tuple[int, int]]:
    """Without the seeds that come again nearby, as in a refrain or a list.

    The chain takes no account of what its skips cost, so it can string such seeds over a missing
    passage. They stay only where dynamic programming could not reach, and where nothing is missing.
    """
    links = [(0, 0), *chain, (len(script), len(heard))]
    firm = [
        index
        for index, (at, there) in enumerate(chain, start=1)
        if not (_recurs(script, at) or _recurs(heard, there))
    ]
    kept: list[tuple[int, int]] = []
    for before, after in pairwise([0, *firm, len(links) - 1]):
        sizes = links[after][0] - links[before][0], links[after][1] - links[before][1]
        has_skip = abs(sizes[0] - sizes[1]) > thresholds.SLIP
        is_left_open = has_skip and max(sizes) <= 2 * thresholds.REACH
        kept += links[after if is_left_open else before + 1 : after + 1]
    return kept[:-1]


def _recurs(text: str, place: int) -> bool:
    seed = text[place : place + SEED]
    return text.count(seed, max(place - thresholds.NEARBY, 0), place + thresholds.NEARBY) > 1


def _joined(chain: list[tuple[int, int]]) -> list[_Anchor]:
    """Seeds that continue an anchor lengthen it, and those that contradict it are dropped."""
    anchors: list[_Anchor] = []
    for at, there in chain:
        last = anchors[-1] if anchors else _Anchor(-1, -1, 0)
        ahead = at - last.script, there - last.heard
        if ahead[0] == ahead[1] <= last.length:
            anchors[-1] = _Anchor(last.script, last.heard, ahead[0] + SEED)
        elif min(ahead) >= last.length:
            anchors.append(_Anchor(at, there, SEED))
    return anchors


def _trusted(anchors: list[_Anchor]) -> list[_Anchor]:
    """A common phrase can turn up by chance in passages that have nothing else in common."""
    shifts = [anchor.script - anchor.heard for anchor in anchors]
    in_line = [False, *(abs(a - b) <= thresholds.IN_LINE for a, b in pairwise(shifts)), False]
    return [
        anchor
        for index, anchor in enumerate(anchors)
        if anchor.length >= thresholds.FIRM_ANCHOR or any(in_line[index : index + 2])
    ]


def _near(first: int, last: int) -> np.ndarray:
    """The places from `first` to `last`, both included, without those far from either."""
    if last - first <= 2 * thresholds.REACH:
        return np.arange(first, last + 1)
    return np.r_[first : first + thresholds.REACH, last - thresholds.REACH : last + 1]


class _Side(NamedTuple):
    codes: np.ndarray  # (n,)
    cuts: np.ndarray  # (n + 1,)


def _best_path(down: _Side, across: _Side) -> tuple[np.ndarray, np.ndarray]:
    """The indices on each side of the letters that are paired."""
    if len(down.codes) > len(across.codes):  # each row is a turn of a Python loop
        return _best_path(across, down)[::-1]
    agreement = np.where(down.codes[:, None] == across.codes, np.int32(1), np.int32(-1))
    # A number may be spelled out on one side, in any language, so that counts neither way.
    agreement[(down.codes[:, None] <= ord("9")) != (across.codes <= ord("9"))] = 0
    cuts = down.cuts[:, None] + across.cuts
    steps = np.arange(len(across.cuts), dtype=np.int32)

    # scores[i, j] is the best for the first i letters of one side and the first j of the other.
    scores = np.empty_like(cuts)
    row = -steps
    skipping = row - cuts[0] - thresholds.SKIP  # the best score of a skip that is still open
    for i in range(len(scores)):
        if i:
            row = scores[i - 1] - 1
            np.maximum(row[1:], scores[i - 1, :-1] + agreement[i - 1], out=row[1:])
        skipping = np.maximum.accumulate(np.maximum(skipping, row - cuts[i] - thresholds.SKIP))
        row = np.maximum(row, skipping - cuts[i])
        scores[i] = np.maximum.accumulate(row + steps) - steps
    path = np.array(list(_trace_back(scores, agreement, cuts)), int).reshape(-1, 2)
    return path[:, 0], path[:, 1]


def _trace_back(
    scores: np.ndarray, agreement: np.ndarray, cuts: np.ndarray
) -> Iterator[tuple[int, int]]:
    i, j = agreement.shape
    while i and j:
        if scores[i, j] == scores[i - 1, j - 1] + agreement[i - 1, j - 1]:
            i, j = i - 1, j - 1
            yield i, j
        elif scores[i, j] == scores[i - 1, j] - 1:
            i -= 1
        elif scores[i, j] == scores[i, j - 1] - 1:
            j -= 1
        else:
            origins = scores[: i + 1, : j + 1] - cuts[: i + 1, : j + 1]
            i, j = divmod(int(origins.argmax()), j + 1)
