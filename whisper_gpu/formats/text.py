"""Measuring and tidying text and times, for every format."""

import functools
import re
import unicodedata
from itertools import pairwise

from whisper_gpu.results import Segment, Turn
from whisper_gpu.text.scripts import UNSPACED

_BLANKS = re.compile(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+")  # no-break spaces are kept
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """Text with single spaces in place of tabs, line breaks and control characters."""
    return _BLANKS.sub(" ", text).strip()


def with_newlines(text: str) -> str:
    """A Windows file that was converted once too often has two carriage returns a line."""
    return re.sub(r"\r\r?\n|\r", "\n", text)


def letters(text: str) -> str:
    """Text without spaces, tabs, line breaks and control characters."""
    return _BLANKS.sub("", text)


def fit_for_xml(line: str) -> str:
    """XML has no way to hold some code points, such as those of a name that is not UTF-8."""
    return _NOT_XML.sub("\ufffd", line)


def joined_text(segments: list[Segment]) -> str:
    """whisperX strips its segments' text, so a space is put back where the script has them."""
    texts = [segment.text for segment in segments if segment.text]
    edges = [before[-1] + after[0] for before, after in pairwise(texts)]
    is_stripped = not any(text[0].isspace() for text in texts)
    gaps = [" " if is_stripped and not UNSPACED.search(edge) else "" for edge in edges]
    return "".join(gap + text for gap, text in zip(["", *gaps], texts, strict=False))


def channel_label(channel: int | None) -> str:
    """What goes before a channel's text."""
    return "" if channel is None else f"[channel {channel}] "


def segment_label(segment: Segment) -> str:
    """What goes before a segment's text. A speaker belongs to one channel, and says more."""
    name = speaker_name(segment)
    return f"{name}: " if name else channel_label(segment.channel)


def speaker_name(labelled: Segment | Turn) -> str:
    """Empty if there is none. A saved transcript's names may hold anything."""
    return one_line(labelled.speaker or "")


def width(text: str) -> int:
    """Columns taken: two for a wide character such as 漢, none for a combining mark."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


@functools.cache
def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def clock(time: int, decimal: str = ".", always_hours: bool = False) -> str:
    """Milliseconds as [HH:]MM:SS.mmm."""
    seconds, thousandths = divmod(time, 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    lead = f"{hours:02}:" if hours or always_hours else ""
    return f"{lead}{minutes:02}:{seconds:02}{decimal}{thousandths:03}"
