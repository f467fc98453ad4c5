"""Matching aligned text to the pauses that the voice detector heard.

`times` says when each text token starts on the excerpt's clock, and then when the last one ends.
"""

import re
from bisect import bisect_right
from itertools import pairwise

import numpy as np

from whisper_gpu.results import Word
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.breaks import break_costs
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt, runs

# In seconds.
_SHORTEST_PAUSE = 0.15
LONG_PAUSE = 1.0  # ends a segment even inside a sentence
LONGEST_SEGMENT = 10.0
_ONSET = 0.1  # the voice detector is about this late
_SHORT_WORD = 0.2
SLOWEST_BYTE = 0.1  # of text, when it is spoken slowly
_LONGEST_WORD = 0.3  # beyond what its bytes take
_WORDLESS_COST = 0.3  # for taking the first or last stretch of speech to hold no word

_SENTENCE_END = re.compile(r"[.!?…。\uff01\uff1f؟।]\W*$")
_ABBREVIATION = re.compile(r"\b[A-Z][a-z]{0,2}\.$")

Pause = tuple[float, float]


def phrases(
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> list[tuple[float, float, list[int]]]:
    """The start, end and tokens of each sentence, or of each part of a long or halting one."""
    costs = break_costs(tokenizer, text)
    pauses = _pauses(excerpt, costs, times)

    def ending(place: int) -> str:
        return tokenizer.to_bytes(text[max(place - 4, 0) : place]).decode(errors="ignore")

    def pause_at(place: int) -> Pause:
        return pauses.get(place, (times[place], times[place]))

    def divide(first: int, stop: int) -> list[int]:
        """Cuts from `first` on: at a pause or a mark if there is one, and near the middle."""
        start, end = pause_at(first)[1], pause_at(stop)[0]
        inside = [place for place in costs if first < place < stop]
        if end - start <= LONGEST_SEGMENT or not inside:
            return [first]

        def merit(place: int) -> float:
            before, after = pause_at(place)
            has_mark = costs[place] == 0 and not _ABBREVIATION.search(ending(place))
            return after - before + has_mark / 2 - 2 * abs((before - start) / (end - start) - 0.5)

        cut = max(inside, key=merit)
        return divide(first, cut) + divide(cut, stop)

    stops = {0, len(text)} | {
        place
        for place, (start, end) in pauses.items()
        if end - start >= LONG_PAUSE or _SENTENCE_END.search(ending(place))
    }
    cuts = [cut for first, stop in pairwise(sorted(stops)) for cut in divide(first, stop)]
    spans, time = [], 0.0
    for first, stop in pairwise([*cuts, len(text)]):
        start = max(pause_at(first)[1], time)
        time = max(pause_at(stop)[0], start)
        spans.append((start, time, text[first:stop]))
    return spans


def trim_to_speech(excerpt: Excerpt, words: list[Word]) -> None:
    """Take the pauses out of the words beside them. A word wholly in a pause is left alone."""
    pauses = _heard_pauses(excerpt)
    starts = [start for start, _ in pauses]
    for word in words:
        index = bisect_right(starts, word.end) - 1
        if index >= 0 and word.start + _SHORT_WORD < starts[index] < word.end <= pauses[index][1]:
            word.end = starts[index]
        # A hesitation that the text leaves out goes to the word after it.
        longest = _LONGEST_WORD + SLOWEST_BYTE * spoken_size(word.word.encode())
        word.start = max(word.start, word.end - longest)
        index = bisect_right(starts, word.start) - 1
        if index >= 0 and word.start + _ONSET < pauses[index][1] < word.end:
            word.start = pauses[index][1] - _ONSET


def ends_sentence(word: str) -> bool:
    """Judged by the text alone, for when the pause after it is not yet known."""
    return bool(_SENTENCE_END.search(word)) and not _ABBREVIATION.search(word)


def spoken_size(text: bytes) -> int:
    """The length of some text, with a digit as four letters, which take about as long to say."""
    return len(text) + 3 * (len(text) - len(text.translate(None, b"0123456789")))


def _heard_pauses(excerpt: Excerpt) -> list[Pause]:
    return [
        (first * CHUNK_SECONDS, stop * CHUNK_SECONDS)
        for first, stop in runs(~excerpt.speaking)
        if (stop - first) * CHUNK_SECONDS >= _SHORTEST_PAUSE
    ]


def _pauses(excerpt: Excerpt, costs: dict[int, float], times: list[float]) -> dict[int, Pause]:
    """The pauses, by the place in the text where each falls."""
    places, penalties = np.array(list(costs)), np.array(list(costs.values()))
    last, at = len(times) - 1, np.array(times)
    # A mark takes up part of the pause that follows it, and the first word all that precedes it.
    earliest = at[(places - (penalties == 0)).clip(min=0)]
    latest = np.where(places == 0, max(times[1] - _SHORT_WORD, 0), at[places])
    latest[places == last] = excerpt.duration
    penalties[(places == 0) | (places == last)] = _WORDLESS_COST

    pauses: dict[int, Pause] = {last: (excerpt.duration, excerpt.duration)}
    for start, end in _heard_pauses(excerpt):
        distances = np.maximum(earliest - end, start - latest).clip(min=0) + penalties
        place = 0 if start == 0 else last if end >= excerpt.duration else places[distances.argmin()]
        # The detector can miss words, and the alignment then says where they are.
        start = max(start, times[max(place - 2, 0)] + _SHORT_WORD)
        end = min(end - _ONSET, times[place + 1] - _ONSET) if place < last else end
        known = pauses.get(place, (start, end))
        pauses[int(place)] = min(known[0], start, max(end, 0)), max(known[1], end, 0)
    return pauses
