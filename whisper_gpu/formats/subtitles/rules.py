"""The limits that hold for the cues of one text, and which cues break them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.subtitles.cue import Cue
from whisper_gpu.formats.text import milliseconds, width

# Customary columns a line and characters a second. Each of these characters takes two columns.
_CHINESE, _JAPANESE, _KOREAN = (32, 9.0), (26, 4.0), (32, 12.0)
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_KANA, _HANGUL = re.compile("[\u3041-\u30ff]"), re.compile("[\uac00-\ud7a3]")
# ASS saves hundredths of a second. A length in whole hundredths survives that rounding.
_TICK = 10  # milliseconds


@dataclass(frozen=True)
class Rules:
    """A layout as it applies to one text. Times are milliseconds, and infinity is no limit."""

    max_width: float
    max_lines: float
    max_units: int | None
    longest: int
    shortest: int
    max_cps: float
    min_gap: float
    character_width: int  # the columns that count as one character

    @classmethod
    def of(cls, layout: Layout, text: str) -> Self:
        """The script decides, as a subtitle file names no language and a translation another."""
        max_width, max_cps = layout.max_line_width, layout.max_cps
        if custom := _custom(text):
            max_width = max_width if "max_line_width" in layout.given else custom[0]
            max_cps = max_cps if "max_cps" in layout.given else custom[1]
        return cls(
            max_width or math.inf,
            layout.max_line_count or math.inf,
            layout.max_words_per_line,
            milliseconds(layout.max_cue_duration),
            milliseconds(layout.min_cue_duration),
            max_cps or math.inf,
            1000 * layout.min_gap / layout.fps,
            character_width=2 if custom else 1,
        )

    def characters(self, cue: Cue) -> float:
        """Spaces and marks count, and a line break counts as the space that it stands for."""
        return width(cue.shown) / self.character_width

    def reading_time(self, cue: Cue) -> int:
        return in_ticks(1000 * self.characters(cue) / self.max_cps)


def in_ticks(time: float) -> int:
    return _TICK * math.ceil(round(time / _TICK, 6))


def _custom(text: str) -> tuple[int, float] | None:
    """That of Chinese, Japanese or Korean, if their characters fill most of the text's columns."""
    han, kana, hangul = (len(script.findall(text)) for script in (_HAN, _KANA, _HANGUL))
    if 2 * (han + kana + hangul) <= width(text) / 2:
        return None
    if hangul > han + kana:
        return _KOREAN
    return _JAPANESE if kana > han / 10 else _CHINESE  # Chinese may quote a Japanese name


class Breach(NamedTuple):
    number: int  # the cue's, from 1
    cue: Cue
    faults: dict[str, str]  # for each rule that it breaks, by how much


def find_breaches(ruled: Sequence[tuple[Cue, Rules]]) -> list[Breach]:
    starts = sorted(cue.start for cue, _ in ruled)
    breaches = []
    for number, (cue, own) in enumerate(ruled, start=1):
        following = bisect_left(starts, cue.end)
        gap = starts[following] - cue.end if following < len(starts) else math.inf
        if faults := dict(_faults(cue, gap, own)):
            breaches.append(Breach(number, cue, faults))
    return breaches


def _faults(cue: Cue, gap: float, rules: Rules) -> Iterator[tuple[str, str]]:
    duration, lines = cue.end - cue.start, cue.shown.split("\n")
    if duration > 0 and (cps := 1000 * rules.characters(cue) / duration) > rules.max_cps:
        yield "too fast", f"{cps:.1f} characters a second, over {rules.max_cps:g}"
    if duration < max(rules.shortest, 1):
        yield "too short", f"{duration / 1000:g} s, under {rules.shortest / 1000:g}"
    if duration > rules.longest:
        yield "too long", f"{duration / 1000:g} s, over {rules.longest / 1000:g}"
    if (widest := max(map(width, lines))) > rules.max_width:
        yield "too wide", f"{widest} columns, over {rules.max_width:g}"
    if len(lines) > rules.max_lines:
        yield "too tall", f"{len(lines)} lines, over {rules.max_lines:g}"
    if 0 < gap < math.floor(rules.min_gap):  # files round the times of frames to milliseconds
        yield "too close to the next", f"{gap} ms, under {math.floor(rules.min_gap)}"


def summary(breaches: Sequence[Breach], n_cues: int) -> str:
    faults = [fault for breach in breaches for fault in breach.faults]
    counts = ", ".join(f"{faults.count(fault)} {fault}" for fault in dict.fromkeys(faults))
    return f"{len(breaches)} of {n_cues} cues do not meet the subtitle rules: {counts}"
