"""The text as the user wants it spelled: in one Chinese script, and with `replace` applied.

A segment's text and words change. Its tokens stay the model's, since they prompt later windows.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from whisper_gpu.formats.comparing import changes
from whisper_gpu.languages import CHINESE_LANGUAGES
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Word, compression_ratio, joined_segments
from whisper_gpu.text.chinese import in_script
from whisper_gpu.text.replacements import Edit, Replacements

from .timing.bounds import fit_segments_to_words

# Many recordings may share one long list.
_replacements = functools.lru_cache(maxsize=4)(Replacements)


class Speller:
    def __init__(self, options: Options) -> None:
        self._script = options.chinese_script if options.task == "transcribe" else None
        self._replacements = _replacements(options.replace) if options.replace else None

    def respell(self, segments: Sequence[Segment], language: str | None) -> list[Segment]:
        """Copies of consecutive segments. Those that one replacement reaches across are joined."""
        original = segments = list(segments)
        if script := self._script:
            # Japanese has many of the same characters, and must keep them.
            is_chinese = [(s.language or language) in CHINESE_LANGUAGES for s in segments]
            segments = _edited(segments, lambda text: _script_edits(text, script), is_chinese)
        if self._replacements:
            segments = _edited(segments, self._replacements.edits, [True] * len(segments))
        return segments if segments == original else _with_new_ratios(segments)

    def count_settled(self, words: Sequence[Segment], language: str | None) -> int:
        """How many of a stream's words are spelled the same whatever follows them."""
        count = len(words)
        while count and self._replacements:
            text = "".join(word.text for word in words[:count])
            if self._script and language in CHINESE_LANGUAGES:
                text = in_script(text, self._script)
            if not self._replacements.may_continue(text):
                break
            count -= 1
        return count


def _with_new_ratios(segments: list[Segment]) -> list[Segment]:
    """`convert` tells a user's later corrections by the ratio of each window's text."""
    result = []
    for _, group in groupby(segments, key=lambda s: (s.seek, s.compression_ratio)):
        window = list(group)
        ratio = compression_ratio("".join(segment.text for segment in window))
        result += [dataclasses.replace(segment, compression_ratio=ratio) for segment in window]
    return result


def _script_edits(text: str, script: str) -> Iterator[Edit]:
    """An edit for each character where possible, so that no two words are joined."""
    new = in_script(text, script)
    if len(new) == len(text):
        return (Edit(i, i + 1, new[i]) for i in range(len(text)) if new[i] != text[i])
    return (Edit(taken.start, taken.stop, new[put]) for taken, put in changes(text, new))


def _edited(
    segments: list[Segment], find: Callable[[str], Iterable[Edit]], is_wanted: list[bool]
) -> list[Segment]:
    """The edits are found in the whole text, since they depend on the words around them."""
    texts, result = [segment.text for segment in segments], []
    for first, stop, edits in _groups(texts, find("".join(texts))):
        if not (edits and is_wanted[first]):
            result += segments[first:stop]
            continue
        segment = joined_segments(segments[first:stop])
        segment.text = _apply(segment.text, edits)
        segment.words = segment.words and _edited_words(segment.words, edits)
        segment._cue_words = segment._cue_words and _edited_words(segment._cue_words, edits)
        fit_segments_to_words([segment])
        if not _is_deleted(segment.text, edits):
            result.append(segment)
    return result


def _edited_words(words: list[Word], edits: list[Edit]) -> list[Word]:
    """New words take the times of the old ones, or share them out if their number differs."""
    result: list[Word] = []
    for first, stop, its_edits in _groups([word.word for word in words], edits):
        old = words[first:stop]
        text = _apply("".join(word.word for word in old), its_edits)
        if not its_edits:
            result += old
        elif not _is_deleted(text, its_edits):
            result += _timed_like(text, old)
        elif result:  # the word was deleted, and its full stop goes to the word before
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
