"""Giving each word to a voice, and dividing segments where the voice changes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from whisper_gpu.results import Segment, Word
from whisper_gpu.text.sentences import CLAUSE_MARKS, CLOSING_QUOTES, ends_sentence
from whisper_gpu.text.tokens import decode_pieces
from whisper_gpu.tokenizer import Tokenizer

from . import thresholds
from .turns import Stretch

# The score of a word that touches a turn without overlapping it, in seconds. It falls with
# distance, and decides only between voices that are not heard during the word.
_NEARNESS = 0.01


def voices_of_words(segments: Sequence[Segment], turns: Sequence[Stretch]) -> list[list[int]]:
    """For each segment of one channel, its words' voices. One without words counts as one word."""
    words = [s.words or [Word(s.text, s.start, s.end, 0.0)] for s in segments]
    starts, ends = np.array([(word.start, word.end) for each in words for word in each]).T
    voices = sorted({turn.voice for turn in turns})
    scores = np.stack(
        [_heard(starts, ends, [turn for turn in turns if turn.voice == v]) for v in voices], axis=1
    )
    edges = pairwise(accumulate(map(len, words), initial=0))
    return [
        [voices[column] for column in _best_path(scores[first:stop], its_words)]
        for (first, stop), its_words in zip(edges, words, strict=True)
    ]


def _heard(starts: np.ndarray, ends: np.ndarray, turns: list[Stretch]) -> np.ndarray:
    """The seconds of each word that lie in one voice's turns."""
    edges = np.array([turn[:2] for turn in turns]).ravel()
    spoken = np.cumsum(np.diff(edges, prepend=0) * (np.arange(len(edges)) % 2))  # up to each edge
    middles = (starts + ends) / 2
    after = edges.searchsorted(middles)
    around = edges[np.clip([after - 1, after], 0, len(edges) - 1)]
    distance = np.where(after % 2, 0, np.abs(around - middles).min(0))
    overlap = np.interp(ends, edges, spoken) - np.interp(starts, edges, spoken)
    return overlap + _NEARNESS / (1 + distance)


def _best_path(scores: np.ndarray, words: Sequence[Word]) -> list[int]:
    """Viterbi's: the columns of (words, voices) whose sum is highest, less the changes' costs."""
    likeliest = scores.argmax(1).tolist()
    if len(set(likeliest)) == 1:
        return likeliest
    totals, columns, origins = scores[0], np.arange(scores.shape[1]), []
    for row, pair in zip(scores[1:], pairwise(words), strict=True):
        changed = totals.max() - _cost_of_change(*pair)
        origins.append(np.where(totals >= changed, columns, totals.argmax()))
        totals = np.maximum(totals, changed) + row
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _cost_of_change(word: Word, following: Word) -> float:
    if ends_sentence(word.word, following.word):
        return thresholds.CHANGE_AT_SENTENCE
    is_pause = following.start - word.end >= thresholds.PAUSE
    if is_pause or word.word.rstrip(CLOSING_QUOTES).endswith(CLAUSE_MARKS):
        return thresholds.CHANGE_AT_CLAUSE
    return thresholds.CHANGE_IN_CLAUSE


def divide(segment: Segment, speakers: Sequence[str], tokenizer: Tokenizer) -> list[Segment]:
    """A segment for each run of words by one speaker. Together they have its text and tokens."""
    words = segment.words or []
    for word, speaker in zip(words, speakers, strict=False):
        word.speaker = speaker
    runs = [list(run) for _, run in groupby(words, lambda word: word.speaker)]
    if len(runs) <= 1:
        segment.speaker = speakers[0]
        return [segment]
    # After `replace`, the words spell the text but the tokens do not, so cuts go by proportion.
    shares = np.cumsum([sum(len(word.word) for word in run) for run in runs])
    shares = shares[:-1] / shares[-1]
    text_cuts = np.rint(shares * len(segment.text)).astype(int)
    token_ends = np.cumsum(list(map(len, decode_pieces(tokenizer.pieces(segment.tokens)))))
    token_cuts = 1 + token_ends.searchsorted(np.rint(shares * token_ends.max(initial=0)))
    return [
        replace(
            segment,
            start=run[0].start,
            end=run[-1].end,
            text=segment.text[slice(*text)],
            tokens=segment.tokens[slice(*tokens)],
            words=run,
            speaker=run[0].speaker,
        )
        for run, text, tokens in zip(
            runs, pairwise([0, *text_cuts, None]), pairwise([0, *token_cuts, None]), strict=True
        )
    ]
