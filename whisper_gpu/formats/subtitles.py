"""Cues as SubRip and WebVTT."""

import html
import re
from collections.abc import Callable, Iterator

from whisper_gpu.formats.cues import Cue
from whisper_gpu.formats.text import clock
from whisper_gpu.formats.units import Unit

# SubRip has no escapes. An invisible word joiner after these characters keeps players from
# reading what follows as a tag, a style override or the times of another cue.
_SRT_MARKUP = re.compile(r"<(?=/?[A-Za-z])|\{(?=\\)|--(?=>)")
_WORD_JOINER = "\u2060"


def render_srt(cues: list[Cue], highlight: bool) -> str:
    blocks = enumerate(_blocks(cues, highlight, _escape_srt), start=1)
    return "".join(
        f"{number}\n{clock(start, ',', True)} --> {clock(end, ',', True)}\n"
        f"{_escape_srt(cue.label)}{text}\n\n"
        for number, (start, end, cue, text) in blocks
    )


def render_vtt(cues: list[Cue], highlight: bool) -> str:
    blocks = _blocks(cues, highlight, _escape_vtt)
    return "WEBVTT\n\n" + "".join(
        f"{clock(start)} --> {clock(end)}\n{_voice(cue)}{text}\n\n"
        for start, end, cue, text in blocks
    )


def _voice(cue: Cue) -> str:
    """WebVTT has a tag for the speaker, which may stay open to the end of its cue."""
    return f"<v {_escape_vtt(cue.speaker)}>" if cue.speaker else cue.label


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    return _SRT_MARKUP.sub(lambda match: match[0] + _WORD_JOINER, text)


def _blocks(
    cues: list[Cue], highlight: bool, escape: Callable[[str], str]
) -> Iterator[tuple[int, int, Cue, str]]:
    """Start, end, cue and text. A highlighted cue is repeated, with each word underlined."""
    for cue in cues:
        time = cue.start
        for unit in (unit for line in cue.lines for unit in line) if highlight else ():
            if time < unit.start:
                yield time, unit.start, cue, _text(cue, escape)
            time = min(unit.end, cue.end)
            yield unit.start, time, cue, _text(cue, escape, underlined=unit)
        if time < cue.end:
            yield time, cue.end, cue, _text(cue, escape)


def _text(cue: Cue, escape: Callable[[str], str], underlined: Unit | None = None) -> str:
    def show(unit: Unit) -> str:
        text = f"<u>{escape(unit.text)}</u>" if unit is underlined else escape(unit.text)
        return " " + text if unit.spaced else text

    lines = ("".join(map(show, line)).removeprefix(" ") for line in cue.lines)
    return "\n".join(lines)
