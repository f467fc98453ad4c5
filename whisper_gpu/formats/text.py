"""Measuring and tidying text and times, for every format."""

import functools
import re
import unicodedata

_BLANKS = re.compile(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+")  # no-break spaces are kept


def one_line(text: str) -> str:
    """Text with single spaces in place of tabs, line breaks and control characters."""
    return _BLANKS.sub(" ", text).strip()


def letters(text: str) -> str:
    """Text without spaces, tabs, line breaks and control characters."""
    return _BLANKS.sub("", text)


def channel_label(channel: int | None) -> str:
    """What goes before a channel's text."""
    return "" if channel is None else f"[channel {channel}] "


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
