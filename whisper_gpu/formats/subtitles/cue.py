"""One subtitle, whether it was laid out from words or read from a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whisper_gpu.formats.subtitles.units import Unit

WORD_JOINER = "\u2060"  # invisible; it stands in for the escapes that SubRip and ASS lack


class Run(NamedTuple):
    """Text in one style. It holds no markup, and a newline ends a line."""

    text: str
    styles: str = ""  # any of b, i, u and s, as the tags of SubRip and ASS name them


@dataclass(slots=True)
class Cue:
    start: int  # milliseconds
    end: int
    runs: list[Run]
    label: str = ""  # goes before the first line: a channel, or a speaker who takes over
    speaker: str = ""
    lines: Sequence[Sequence[Unit]] = ()  # the timed words, if it was laid out from them

    @property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)

    @property
    def shown(self) -> str:
        """All that the viewer has to read."""
        return self.label + self.text


def runs_of(lines: Sequence[Sequence[Unit]], underlined: Unit | None = None) -> list[Run]:
    runs: list[Run] = []
    plain = ""
    for number, line in enumerate(lines):
        for place, unit in enumerate(line):
            plain += " " * unit.spaced if place else "\n" * bool(number)
            if unit is underlined:
                runs += Run(plain), Run(unit.text, "u")
                plain = ""
            else:
                plain += unit.text
    return [run for run in (*runs, Run(plain)) if run.text]


def as_shown(runs: list[Run]) -> list[Run]:
    """Without our own escapes, and without blank lines, which would end a cue in SubRip."""
    shown: list[Run] = []
    for text, styles in runs:
        text = re.sub(
            r"(?<!\s)[^\S\n\r]*+[\n\r]\s*", "\n", re.sub(rf"(?<=[<{{\\-]){WORD_JOINER}", "", text)
        )
        if not shown or shown[-1].text.endswith("\n"):
            text = text.lstrip()
        if text:
            shown.append(Run(text, styles))
    while shown and not shown[-1].text.strip():
        shown.pop()
    return [*shown[:-1], *(run._replace(text=run.text.rstrip()) for run in shown[-1:])]


def highlighted(cue: Cue) -> list[Cue]:
    """The cue repeated, with each word underlined while it is spoken."""

    def part(start: int, end: int, underlined: Unit | None = None) -> Cue:
        return Cue(start, end, runs_of(cue.lines, underlined), cue.label, cue.speaker)

    parts, time = [], cue.start
    for unit in (unit for line in cue.lines for unit in line if unit.start < cue.end):
        if time < unit.start:
            parts.append(part(time, unit.start))
        time = min(unit.end, cue.end)
        parts.append(part(unit.start, time, unit))
    return [*parts, part(time, cue.end)] if time < cue.end else parts
