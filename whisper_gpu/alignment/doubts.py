"""Finds the words that matched nothing and deserve a second hearing, and the speech around them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from whisper_gpu.text.sentences import SENTENCE_MARKS
from whisper_gpu.transcription.speech.excerpt import CHUNK_SECONDS

from . import thresholds
from .script import STAMP, ScriptWord
from .speech import SavedSpeech


class Phrase(NamedTuple):
    words: list[ScriptWord]
    # It is a little of a phrase whose rest was matched, and so only its times are in doubt.
    is_fragment: bool


class Stretch(NamedTuple):
    """Phrases in doubt, with matched words around them, and the speech in which all must lie."""

    before: list[ScriptWord]
    phrases: list[Phrase]
    after: list[ScriptWord]
    chunks: range

    @property
    def words(self) -> list[ScriptWord]:
        doubtful = (word for phrase in self.phrases for word in phrase.words)
        return [*self.before, *doubtful, *self.after]


def find_stretches(words: list[ScriptWord], speech: SavedSpeech) -> list[Stretch]:
    """Afterwards every fragment counts as spoken, and no other phrase in doubt does."""
    words = _without_labels(words)
    for first, stop in list(_unmatched_runs(words)):
        _doubt_repeats(words, first, stop)

    stretches = []
    for first, stop in _unmatched_runs(words):
        phrases = _phrases(words, first, stop)
        if all(p.is_fragment for p in phrases) and all(w.is_spoken for w in words[first:stop]):
            continue  # they were only misheard, and have the times of what was heard instead
        before = _context(words[max(first - thresholds.CONTEXT, 0) : first][::-1])[::-1]
        after = _context(words[stop : stop + thresholds.CONTEXT])
        for phrase in phrases:
            _reset(phrase, before, after)

        between = speech.find(
            before[-1].end if before else 0, after[0].start if after else math.inf
        )
        room = thresholds.FASTEST_SPEECH * (len(between) * CHUNK_SECONDS + thresholds.SLACK)
        if sum(_letters(phrase.words) for phrase in phrases if not phrase.is_fragment) > room:
            phrases = [phrase for phrase in phrases if phrase.is_fragment]
        chunks = speech.find(before[0].start if before else 0, after[-1].end if after else math.inf)
        if phrases and chunks:
            stretches.append(Stretch(before, phrases, after, chunks))
    return stretches


def _without_labels(words: list[ScriptWord]) -> list[ScriptWord]:
    """A speaker's name or a direction comes again and again, is no sentence, and is seldom heard.

    The model could not judge those: having seen one in a window, it expects the next. All time
    stamps count as one label.
    """
    edges = [index for index, word in enumerate(words) if word.opens_phrase]
    places = defaultdict[str, list[range]](list)
    for first, stop in pairwise([*edges, len(words)]):
        text = "".join(word.text for word in words[first:stop]).strip()
        if text.isupper() or not text.endswith(SENTENCE_MARKS):
            places[STAMP.sub("0:00", text)].append(range(first, stop))

    labels = set[int]()
    for own in places.values():
        n_heard = sum(any(words[index].is_matched for index in place) for place in own)
        if len(own) > 1 and n_heard <= thresholds.LABELS_HEARD * len(own):
            labels.update(*own)
    for index in labels:
        words[index].is_matched = words[index].is_spoken = False
    return [word for index, word in enumerate(words) if index not in labels]


def _unmatched_runs(words: list[ScriptWord]) -> Iterator[tuple[int, int]]:
    stop = 0
    for is_matched, run in groupby(word.is_matched for word in words):
        first, stop = stop, stop + len(list(run))
        if not is_matched:
            yield first, stop


def _doubt_repeats(words: list[ScriptWord], first: int, stop: int) -> None:
    """If words are said twice and heard once, the text cannot tell which of the two was heard."""
    if _letters(words[first:stop]) > thresholds.FRAGMENT:
        return
    length, left, right = stop - first, first, stop

    def repeats(index: int, edge: int) -> bool:
        """Whether the word comes again after the run's length, with no phrase opening at `edge`."""
        is_inside = index >= 0 and index + length < len(words)
        return (
            is_inside
            and words[index].key == words[index + length].key
            and not words[edge].opens_phrase
        )

    while repeats(left - 1, edge=left):
        left -= 1
    while repeats(right - length, edge=right):
        right += 1
    for word in words[left:right]:
        word.is_matched = False


def _phrases(words: list[ScriptWord], first: int, stop: int) -> list[Phrase]:
    edges = {first, stop, *(i for i in range(first, stop) if words[i].opens_phrase)}
    # Misheard words at either end stay with their neighbours, even where no mark shows that.
    skipped = [i for i in range(first, stop) if not words[i].is_spoken]
    if _letters([words[i] for i in skipped]) > thresholds.FRAGMENT:
        edges |= {skipped[0], skipped[-1] + 1}
    phrases = []
    for start, end in pairwise(sorted(edges)):
        is_part = not words[start].opens_phrase or (
            end < len(words) and not words[end].opens_phrase
        )
        untimed = [word for word in words[start:end] if not word.is_spoken]
        phrases.append(
            Phrase(words[start:end], is_part and _letters(untimed) <= thresholds.FRAGMENT)
        )
    return phrases


def _letters(words: list[ScriptWord]) -> int:
    return sum(len(word.key) for word in words)


def _context(outwards: list[ScriptWord]) -> list[ScriptWord]:
    return list(takewhile(lambda word: word.is_matched, outwards))


def _reset(phrase: Phrase, before: list[ScriptWord], after: list[ScriptWord]) -> None:
    """A fragment goes beside the rest of its phrase, where it stays if no window can hold it."""
    opens = phrase.words[0].opens_phrase
    time = after[0].start if after and (opens or not before) else before[-1].end if before else 0
    for word in phrase.words:
        if not word.is_spoken:
            word.start = word.end = time
        time, word.is_spoken = word.end, phrase.is_fragment
