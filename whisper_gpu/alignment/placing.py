"""Gives the script's words the times of the heard words that they are paired with."""

from bisect import bisect_right
from itertools import groupby, pairwise

import numpy as np

from whisper_gpu.results import Passage

from . import thresholds
from .matching import UNPAIRED, Letters, pair_letters
from .script import ScriptWord


def place_words(words: list[ScriptWord], heard: list[ScriptWord]) -> None:
    """Words that are paired with nothing are left as they are."""
    if not (words and heard):
        return
    script_cuts = [0 if word.opens_phrase else thresholds.CUT_IN_PHRASE for word in words]
    heard_cuts = [0, *(_cut_cost(*pair) for pair in pairwise(heard))]
    script = Letters.of([word.key for word in words], script_cuts)
    speech = Letters.of([word.key for word in heard], heard_cuts)
    pairs = pair_letters(script, speech)

    # Each word's first and last heard letter, and the share of its letters that agree.
    is_paired, firsts = pairs != UNPAIRED, script.edges[:-1]
    agrees = is_paired & (script.codes == speech.codes[pairs])
    shares = np.add.reduceat(agrees, firsts, dtype=int) / np.diff(script.edges)
    opening = np.minimum.reduceat(np.where(is_paired, pairs, len(speech.text)), firsts)
    closing = np.maximum.reduceat(pairs, firsts)
    placed = np.flatnonzero(closing != UNPAIRED)
    opening, closing = opening[placed], closing[placed]

    # A word takes the whole of its heard words, unless it shares one with its neighbour.
    first_words = np.searchsorted(speech.edges, opening, side="right") - 1
    last_words = np.searchsorted(speech.edges, closing, side="right") - 1
    is_shared = last_words[:-1] == first_words[1:]
    times = np.array([(word.start, word.end) for word in heard])
    starts, ends = times[first_words, 0], times[last_words, 1]
    into = (opening - speech.edges[first_words]) / np.diff(speech.edges)[first_words]
    inside = starts + into * (times[first_words, 1] - starts)
    starts[1:][is_shared] = ends[:-1][is_shared] = inside[1:][is_shared]

    found = placed, starts, ends, shares[placed], first_words
    for index, start, end, share, source in zip(*(each.tolist() for each in found), strict=True):
        word = words[index]
        word.start, word.end, word.speaker = start, end, heard[source].speaker
        word.probability = heard[source].probability * share
        word.is_spoken, word.is_matched = True, share >= 0.5


def _cut_cost(before: ScriptWord, after: ScriptWord) -> int:
    is_free = after.start - before.end >= thresholds.PAUSE or after.opens_sentence
    return 0 if is_free else thresholds.CUT_IN_SPEECH


def put_in_order(words: list[ScriptWord], duration: float) -> None:
    """Times rise, and every spoken word lasts a moment. The others stand at one time."""
    time = 0.0
    for word in words:
        least = thresholds.SHORTEST_WORD * word.is_spoken
        word.start = max(word.start, time) if word.is_spoken else time
        word.end = time = max(word.end * word.is_spoken, word.start + least)
    time = duration
    for word in reversed(words):
        least = thresholds.SHORTEST_WORD * word.is_spoken
        word.end = round(max(min(word.end, time), 0), 2)
        word.start = time = round(max(min(word.start, word.end - least), 0), 2)


def find_unscripted(
    words: list[ScriptWord], heard: list[ScriptWord], channel: int | None
) -> list[Passage]:
    """The runs of heard words that lie between the script's. Those must be in order."""
    spoken = [word for word in words if word.is_spoken]
    starts = [word.start for word in spoken]

    def gap(word: ScriptWord) -> int | None:
        middle = (word.start + word.end) / 2
        index = bisect_right(starts, middle)
        return None if index and middle <= spoken[index - 1].end else index

    passages = []
    for index, run in groupby(heard, gap):
        own = list(run)
        if index is not None and sum(len(word.key) for word in own) >= thresholds.LEAST_UNSCRIPTED:
            text = "".join(word.text for word in own)
            passages.append(Passage(own[0].start, own[-1].end, text.strip(), channel))
    return passages
