"""Fits a segment's words to its text and its times, either of which may have been edited."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate, pairwise

from whisper_gpu.formats.comparing import bare, changes, terms
from whisper_gpu.formats.text import letters
from whisper_gpu.results import Segment, Word, timed_words

LETTERS_A_SECOND = 14  # of ordinary speech; estimates how long a text without times takes
_ROUNDING = 0.011  # seconds; times are saved in hundredths, so closer ones count as equal
_PAUSE = 1.0  # seconds; no corrected word is laid across a pause this long
# New text is too crowded to read if it has a line's worth of letters more than the fastest
# speech could fit into its time.
_FASTEST_SPEECH = 40  # letters a second
_LINE = 40  # letters


class LetterClock:
    """Says when letters are spoken, taking those of one word to share its time evenly."""

    def __init__(self, words: list[Word]) -> None:
        self._words = words
        # Letter number n lies in the word i for which edges[i] <= n < edges[i + 1]. A no-break
        # space counts as a letter, except at either end of the whole text.
        spelled = [letters(word.word) for word in words]
        whole = "".join(spelled)
        self.n_letters, lead = len(whole.strip()), len(whole) - len(whole.lstrip())
        edges = accumulate(map(len, spelled), initial=-lead)
        self._edges = [min(max(edge, 0), self.n_letters) for edge in edges]

    def span(self, first: float, stop: float) -> tuple[float, float]:
        """The start and end, in seconds, of the letters from `first` up to `stop`."""
        opening, closing = self._indices(first, stop)
        return self._time(first, opening), self._time(stop, closing)

    def words(self, first: float, stop: float) -> list[Word]:
        opening, closing = self._indices(first, stop)
        return self._words[opening : closing + 1]

    def _indices(self, first: float, stop: float) -> tuple[int, int]:
        return bisect_right(self._edges, first) - 1, bisect_left(self._edges, stop) - 1

    def _time(self, letter: float, index: int) -> float:
        word, (first, stop) = self._words[index], self._edges[index : index + 2]
        return word.start + (letter - first) / (stop - first) * (word.end - word.start)


def fitted_words(segment: Segment) -> list[Word]:
    """Words that spell the segment's text and fill its time. Those not edited keep their times."""
    saved = timed_words(segment)
    if not _spelling(saved):
        return [Word(segment.text, segment.start, segment.end, 0)]
    if not segment.words:  # a segment is not fitted to words that were timed only for subtitles
        return _respelled(saved, segment)

    early, late = segment.start - saved[0].start, segment.end - saved[-1].end
    if abs(early - late) < _ROUNDING:  # the whole segment has moved, if at all
        saved = stretched(saved, segment.start, segment.end)
    words = _respelled(saved, segment)
    # Where only text was taken from an end of the segment, the remaining words stay in place.
    start = words[0].start if abs(segment.start - saved[0].start) < _ROUNDING else segment.start
    end = words[-1].end if abs(segment.end - saved[-1].end) < _ROUNDING else segment.end
    return stretched(words, start, max(start, end))


def is_retimed(segment: Segment) -> bool:
    """Whisper programs make a segment span its words, so a difference is an edit."""
    words = segment.words or []
    return stretched(words, segment.start, segment.end) is not words


def stretched(words: list[Word], start: float, end: float) -> list[Word]:
    """The words between a new start and end. If the outer two can take the change, they do."""
    if not words:
        return words
    first, last = words[0], words[-1]
    moves = [move for move in (start - first.start, end - last.end) if abs(move) >= _ROUNDING]
    if not moves:
        return words
    is_shifted = len(moves) == 2 and moves[0] * moves[1] > 0
    words = [replace(word) for word in words]
    if not is_shifted and start <= max(first.start, first.end - _ROUNDING) and end >= last.start:
        words[0].start, words[-1].end = start, end
    elif last.end <= first.start:
        share_out(words, start, end)
    else:
        scale = (end - start) / (last.end - first.start)
        for word in words:
            word.start = start + (word.start - first.start) * scale
            word.end = start + (word.end - first.start) * scale
    return words


def share_out(words: list[Word], start: float, end: float) -> None:
    """Time the words one after another, each by its length."""
    edges = list(accumulate((max(len(word.word.strip()), 1) for word in words), initial=0))
    times = (start + (end - start) * edge / edges[-1] for edge in edges)
    for word, span in zip(words, pairwise(times), strict=True):
        word.start, word.end = span


def _spelling(words: list[Word]) -> str:
    return letters("".join(word.word for word in words)).strip()


def _respelled(saved: list[Word], segment: Segment) -> list[Word]:
    """The terms of the segment's text, each at the time of the one that it equals or replaces."""
    if _spelling(saved) == letters(segment.text).strip():
        return saved
    old = [term for word in saved for term in _timed_terms(word)]
    new = [Word(term, 0, 0, 0) for term in terms(segment.text)]
    edits = changes([bare(term.word) for term in old], [bare(term.word) for term in new])

    kept_old, kept_new = old.copy(), new.copy()
    for taken, put in reversed(edits):
        del kept_old[taken], kept_new[put]
    _replace(kept_old, kept_new)
    for taken, put in edits:
        if not new[put]:
            continue
        if old[taken]:
            _replace(old[taken], new[put])
        else:
            share_out(new[put], *_room(old, taken.start, new, put, segment))
        seconds = new[put][-1].end - new[put][0].start
        if len(_spelling(new[put])) > _LINE + _FASTEST_SPEECH * seconds:
            _replace(old, new)  # the text was rewritten, and what it shares with the old is chance
            break
    return new


def _timed_terms(word: Word) -> list[Word]:
    parts = [Word(term, 0, 0, 0) for term in terms(word.word) if letters(term).strip()]
    if parts:
        share_out(parts, word.start, word.end)
    return parts


def _replace(old: list[Word], new: list[Word]) -> None:
    """Give the new terms the time in which the old ones were spoken."""
    if len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            after.start, after.end = before.start, before.end
        return
    clock = LetterClock(old)
    share_out(new, 0, clock.n_letters)  # for now, as numbers of the old letters
    for term in new:
        first, stop = term.start, min(term.end, clock.n_letters)
        term.start, term.end = clock.span(first, stop)
        covered = clock.words(first, stop)
        if any(after.start - before.end >= _PAUSE for before, after in pairwise(covered)):
            middle = clock.words((first + stop) / 2, stop)[0]
            term.start, term.end = max(term.start, middle.start), min(term.end, middle.end)


def _room(
    old: list[Word], place: int, new: list[Word], put: slice, segment: Segment
) -> tuple[float, float]:
    """The time for terms that were put in before `old[place]`, and replace nothing."""
    if place == 0:
        return min(segment.start, old[0].start), old[0].start
    start = old[place - 1].end
    if place == len(old):
        return start, max(segment.end, start)
    end = max(old[place].start, start)
    needed = min(len(_spelling(new[put])) / LETTERS_A_SECOND, end - start)
    # In a pause, they belong to the words before it, unless a mark has closed those.
    continues = new[put.start - 1].word[-1].isalnum()
    return (start, start + needed) if continues else (end - needed, end)
