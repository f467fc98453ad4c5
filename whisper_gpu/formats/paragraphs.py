"""A transcript as paragraphs, which end at turns and pauses, for people to read."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.text import clock, milliseconds, one_line, speaker_name
from whisper_gpu.formats.timing import fitted_words
from whisper_gpu.results import Segment, TranscriptData
from whisper_gpu.text.scripts import UNSPACED
from whisper_gpu.text.sentences import ends_sentence

_PAUSE = 2.0  # seconds after a sentence that end a paragraph
_SENTENCE_END = 2.0  # seconds more that it takes inside a sentence
_LONGEST = 800  # characters; a longer paragraph is divided at its best pause
_DOUBTFUL = 0.5  # a probability; the model thinks such a word more likely wrong than right
_GOES_ON = re.compile(r"[-.,:/']?\w")  # with no space before it
_WITHOUT_MARKS = re.compile(r"\w(?:.*[^\s.,;:!?\"')\]»”…。、\uff0c\uff01\uff1f])?")


class Piece(NamedTuple):
    text: str
    is_doubtful: bool = False


class Paragraph(NamedTuple):
    time: str  # HH:MM:SS
    name: str  # the speaker's or the channel's, or empty
    pieces: list[Piece]


def split_paragraphs(transcript: TranscriptData, layout: Layout) -> Iterator[Paragraph]:
    spoken = (segment for segment in transcript.segments if one_line(segment.text))
    for name, turn in groupby(spoken, _name):
        segments = list(turn)
        pauses = [_pause(*pair, transcript.language) for pair in pairwise(segments)]
        cuts = [index for index, pause in enumerate(pauses, start=1) if pause >= _PAUSE]
        for span in pairwise([0, *cuts, len(segments)]):
            for first, stop in _short_spans(segments, pauses, *span):
                own = segments[first:stop]
                yield Paragraph(_time(own), name, _pieces(own, layout.mark_doubtful))


def _time(segments: list[Segment]) -> str:
    """A name that nobody says stands at the end of the speech before it."""
    first = next((segment for segment in segments if not segment.unheard), segments[0])
    return clock(milliseconds(first.start), always_hours=True)[:-4]


def _name(segment: Segment) -> str:
    channel = "" if segment.channel is None else f"Channel {segment.channel}"
    return speaker_name(segment) or channel


def _pause(before: Segment, after: Segment, language: str | None) -> float:
    """How good a place this is to end a paragraph, in seconds of pause after a sentence."""
    n_breaks = after.text.removesuffix(after.text.lstrip()).count("\n")
    is_end = ends_sentence(before.text, after.text, before.language or language)
    # A script has its own paragraphs, and a name that nobody says opens a turn and stays with it.
    if n_breaks > 1 or (n_breaks and after.unheard and is_end):
        return math.inf
    if before.unheard and not is_end:
        return -math.inf
    return after.start - before.end - (0 if is_end else _SENTENCE_END)


def _short_spans(
    segments: list[Segment], pauses: list[float], first: int, stop: int
) -> Iterator[tuple[int, int]]:
    """The range of segments, divided until each part is short. No part is a mere scrap."""
    if stop - first < 2 or sum(len(s.text) for s in segments[first:stop]) <= _LONGEST:
        yield first, stop
        return
    margin = max((stop - first) // 4, 1)
    cut = max(
        range(first + margin, stop - margin + 1),
        key=lambda index: (round(pauses[index - 1], 1), -abs(2 * index - first - stop)),
    )
    yield from _short_spans(segments, pauses, first, cut)
    yield from _short_spans(segments, pauses, cut, stop)


def _pieces(segments: list[Segment], mark_doubtful: bool) -> list[Piece]:
    parts: list[Piece] = []
    for segment in segments:
        text = one_line(segment.text)
        edge = parts[-1].text[-1] + text[0] if parts else ""
        if edge and (segment.text[0].isspace() or not UNSPACED.search(edge)):
            parts.append(Piece(" "))
        own = _marked(text, segment) if mark_doubtful else [Piece(text)]
        parts += (part for part in own if part.text)
    runs = groupby(parts, lambda part: part.is_doubtful)
    return [Piece("".join(part.text for part in run), is_doubtful) for is_doubtful, run in runs]


def _marked(text: str, segment: Segment) -> Iterator[Piece]:
    """The text, cut around each doubtful word."""
    position = 0
    for word in _whole_words(segment):
        spelling = _WITHOUT_MARKS.search(word.text)
        if not spelling or (start := text.find(spelling[0], position)) < 0:
            continue
        yield Piece(text[position:start])
        yield Piece(spelling[0], word.is_doubtful)
        position = start + len(spelling[0])
    yield Piece(text[position:])


def _whole_words(segment: Segment) -> list[Piece]:
    """Whisper times "2,500" and "well-known" in parts, but a reader checks them whole.

    A corrected word has no probability, given as 0.
    """
    words: list[Piece] = []
    for word in fitted_words(segment):
        piece = Piece(word.word, 0 < word.probability < _DOUBTFUL)
        if (
            words
            and _GOES_ON.match(piece.text)
            and not UNSPACED.search(words[-1].text + piece.text)
        ):
            before = words.pop()
            piece = Piece(before.text + piece.text, before.is_doubtful or piece.is_doubtful)
        words.append(piece)
    return words
