"""Timed words to segments, and what differs between the script and the speech to warnings."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from whisper_gpu.audio import FRAMES_PER_SECOND
from whisper_gpu.formats.text import clock, milliseconds, one_line
from whisper_gpu.results import Passage, Segment, Word, compression_ratio
from whisper_gpu.transcription.timing.thresholds import LONG_PAUSE, LONGEST_SEGMENT

from .script import ScriptWord

_MOST_QUOTED = 5  # places in one warning


def make_segment(source: Segment, words: list[ScriptWord]) -> Segment:
    """The part of one of the script's segments that these words make up."""
    text = "".join(word.text for word in words) or source.text
    speaker = source.speaker or next((word.speaker for word in words if word.speaker), None)
    start, end = (words[0].start, words[-1].end) if words else (source.start, source.end)
    return Segment(
        seek=round(start * FRAMES_PER_SECOND),
        start=start,
        end=end,
        text=text,
        compression_ratio=compression_ratio(text),  # so that later edits can be found
        words=[
            Word(w.text, w.start, w.end, w.probability if w.is_spoken else 0.0, speaker)
            for w in words
        ],
        language=source.language,
        channel=source.channel,
        speaker=speaker,
        unheard=True if words and not any(word.is_spoken for word in words) else None,
    )


def split_segment(source: Segment, words: list[ScriptWord], is_plain: bool) -> Iterator[Segment]:
    """Text that was not heard is set apart. Plain text is also divided as a transcript is."""

    def is_break(before: ScriptWord, word: ScriptWord) -> bool:
        if before.is_spoken != word.is_spoken:
            return True
        is_turn = not source.speaker and word.speaker not in (None, before.speaker)
        return is_turn or (
            is_plain and (word.opens_sentence or word.start - before.end >= LONG_PAUSE)
        )

    for before, word in pairwise(words):
        word.speaker = word.speaker or before.speaker
    cuts = [index for index, pair in enumerate(pairwise(words), start=1) if is_break(*pair)]
    for first, stop in pairwise([0, *cuts, len(words)]):
        for part in _short_parts(words[first:stop]) if is_plain else [words[first:stop]]:
            yield make_segment(source, part)


def _short_parts(words: list[ScriptWord]) -> Iterator[list[ScriptWord]]:
    """A long sentence is divided at the longest pause in its middle half, again and again."""
    if len(words) < 4 or words[-1].end - words[0].start <= LONGEST_SEGMENT:
        yield words
        return
    middle = range(len(words) // 4, len(words) - len(words) // 4)
    cut = max(middle, key=lambda index: words[index].start - words[index - 1].end)
    yield from _short_parts(words[:cut])
    yield from _short_parts(words[cut:])


def find_unheard(words: list[ScriptWord]) -> list[Passage]:
    runs = (list(run) for is_spoken, run in groupby(words, lambda w: w.is_spoken) if not is_spoken)
    return [Passage(run[0].start, run[0].end, "".join(word.text for word in run)) for run in runs]


def warning(subject: str, passages: list[Passage]) -> Iterator[str]:
    """One warning, which quotes the longest passages, or none if there are none."""
    if not passages:
        return
    longest = sorted(passages, key=lambda passage: -len(passage.text))[:_MOST_QUOTED]
    quoted = ", ".join(map(_quoted, sorted(longest, key=lambda passage: passage.start)))
    more = len(passages) - len(longest)
    yield f"{subject}: {quoted}" + (f", and {more} shorter" if more else "")


def _quoted(passage: Passage) -> str:
    text = one_line(passage.text)
    shown = text if len(text) <= 60 else f"{text[:35]} … {text[-20:]}"
    return f'"{shown}" at {clock(milliseconds(passage.start))}'
