"""Changing the text of segments, with their words and times kept in step."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby, pairwise

from whisper_gpu.results import Segment, Word, compression_ratio, joined_segments
from whisper_gpu.text.edits import Edit

from .timing.bounds import fit_segments_to_words


def edited(
    segments: list[Segment],
    find: Callable[[str], Iterable[Edit]],
    is_wanted: Callable[[Segment], bool] = lambda segment: True,
) -> list[Segment]:
    """Consecutive segments, of which those that one edit reaches across are joined.

    The edits are found in the whole text, since they depend on the words around them.
    """
    texts, result = [segment.text for segment in segments], []
    for first, stop, edits in _groups(texts, find("".join(texts))):
        if not (edits and is_wanted(segments[first])):
            result += segments[first:stop]
            continue
        segment = joined_segments(segments[first:stop])
        segment.text = _apply(segment.text, edits)
        segment.words = segment.words and _edited_words(segment.words, edits)
        segment._cue_words = segment._cue_words and _edited_words(segment._cue_words, edits)
        fit_segments_to_words([segment])
        if not _is_deleted(segment.text, edits):
            result.append(segment)
    return segments if result == segments else _with_new_ratios(result)


def _with_new_ratios(segments: list[Segment]) -> list[Segment]:
    """`convert` tells a user's later corrections by the ratio of each window's text."""
    result = []
    for _, group in groupby(segments, key=lambda s: (s.seek, s.compression_ratio)):
        window = list(group)
        ratio = compression_ratio("".join(segment.text for segment in window))
        result += [dataclasses.replace(segment, compression_ratio=ratio) for segment in window]
    return result


def _edited_words(words: list[Word], edits: list[Edit]) -> list[Word]:
    """New words take the times of the old ones, or share them out if their number differs."""
    result: list[Word] = []
    for first, stop, its_edits in _groups([word.word for word in words], edits):
        old = words[first:stop]
        if not its_edits:
            result += old
            continue
        text = _apply("".join(word.word for word in old), its_edits)
        if not _is_deleted(text, its_edits):
            result += _timed_like(text, old)
        elif result:  # the word was deleted, and a mark that it leaves goes to the word before
            result[-1] = dataclasses.replace(result[-1], word=result[-1].word + text)
        elif text:
            result.append(dataclasses.replace(old[-1], word=text))
    return result


def _is_deleted(rest: str, edits: list[Edit]) -> bool:
    """Whether the edits only took words out, and left at most their marks."""
    return not (any(map(str.isalnum, rest)) or any(edit.text for edit in edits))


def _timed_like(text: str, old: list[Word]) -> list[Word]:
    cuts = [0, *(i for i in range(1, len(text)) if text[i] == " "), len(text)]
    spans = [(word.start, word.end) for word in old]
    if len(cuts) - 1 != len(old):
        start, seconds = old[0].start, old[-1].end - old[0].start
        times = [round(start + seconds * cut / len(text), 2) for cut in cuts[1:-1]]
        spans = list(pairwise([start, *times, old[-1].end]))
    probability = min(word.probability for word in old)
    return [
        Word(text[first:stop], *span, probability)
        for (first, stop), span in zip(pairwise(cuts), spans, strict=True)
    ]


def _groups(pieces: list[str], edits: Iterable[Edit]) -> Iterator[tuple[int, int, list[Edit]]]:
    """The shortest runs of pieces that no edit reaches out of, each with the edits in its text."""
    waiting, first, offset = list(edits), 0, 0
    for stop, end in enumerate(accumulate(map(len, pieces)), start=1):
        inside = [edit for edit in waiting if edit.start < end]
        if all(edit.stop <= end for edit in inside) or stop == len(pieces):
            yield first, stop, [Edit(a - offset, b - offset, text) for a, b, text in inside]
            waiting, first, offset = waiting[len(inside) :], stop, end


def _apply(text: str, edits: list[Edit]) -> str:
    for start, stop, new in reversed(edits):
        text = text[:start] + new + text[stop:]
    return text
