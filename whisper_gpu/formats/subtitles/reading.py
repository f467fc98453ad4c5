"""Subtitle files to cues, and back to the same files with only their times changed."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import pysubs2

from whisper_gpu.errors import TranscriptError
from whisper_gpu.formats.subtitles.cue import Cue, Run, as_shown
from whisper_gpu.formats.subtitles.substation import Substation
from whisper_gpu.formats.subtitles.writing import render_ttml, srt_times, vtt_voice
from whisper_gpu.formats.text import clock, one_line, with_newlines

_TIME = r"(?:\d{1,5}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,9})?"
# A word processor turns the arrow's hyphens into a dash.
_ARROW = r"[^\S\n]*(?:[-\u2013\u2014]{1,3} ?>|→)[^\S\n]*"
_TIMING = re.compile(rf"\s*({_TIME}){_ARROW}({_TIME})(\s.*)?")
# Such a line would otherwise become text of the cue before, along with the whole of its own cue.
_DAMAGED_TIMING = re.compile(
    r"\W*\d+:\d\S* *--> *\S*\d.*|\W*\d+:\d+:.*-->.*"
    r"|\W*\d+:\d+:\d+[.,:] ?\d+\W+\d+:\d+:\d+[.,:] ?\d+\W*"
)
_TTML_LANGUAGE = re.compile(r"""<(?:\w+:)?tt\s[^<>]*?xml:lang=["']([\w-]+)""")
_VTT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_VTT_TIME_TAG = re.compile(rf"<({_TIME})>")
_VTT_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s++([^<>]*)>")
_MARKUP = {
    "srt": re.compile(r"(</?(?:[bius]|font(?:\s[^<>]*)?)>|\{\\[^{}]*\})", re.IGNORECASE),
    # Ruby is a gloss, and is not spoken.
    "vtt": re.compile(rf"(<rt>[^<>]*</rt>|</?[A-Za-z][^<>]*>|<{_TIME}>)"),
}
_STYLE_TAG = re.compile(r"<(/?)([bius])(?:\.[^<>]*)?>|\\([bius])([01])\b", re.IGNORECASE)
# How each format begins. SubRip has no header, so it goes by its first cue.
_OPENINGS = {
    "vtt": re.compile(r"\s*WEBVTT"),
    "ass": re.compile(r"\s*\[Script Info\]", re.IGNORECASE),
    "ttml": re.compile(r"\s*<(?s:.{0,2000})http://www\.w3\.org/ns/ttml"),
    "srt": re.compile(rf"\s*+(?:\d+\s+)?{_TIME}{_ARROW}{_TIME}"),
}
ENDINGS = {"srt": "srt", "vtt": "vtt", "ass": "ass", "ssa": "ass", "ttml": "ttml", "dfxp": "ttml"}


class SubtitleFile(Protocol):
    format: str
    cues: list[Cue]  # in the file's order; a comment or a drawing is one without text

    def with_times(self, cues: Sequence[Cue], language: str | None) -> str:
        """The file with all that it held, with the times and speakers of these cues."""


def read_subtitles(text: str, ending: str) -> SubtitleFile | None:
    """None if neither the text nor its file's ending is that of subtitles."""
    found = (name for name, opening in _OPENINGS.items() if opening.match(text))
    format = next(found, ENDINGS.get(ending))
    # Joined files keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    text = with_newlines(text).replace("\ufeff", "").removesuffix("\x1a")
    if format in ("srt", "vtt"):
        return _Blocks(format, text)
    if format == "ass":
        return Substation(text)
    return _Ttml(text) if format else None


class _Block(NamedTuple):
    lead: list[str]  # in WebVTT, the comments and the identifier before the times
    settings: str  # after the times
    text: str  # with its markup


class _Blocks:
    """SubRip or WebVTT.

    pysubs2 would lose WebVTT's settings, show its comments and identifiers as text, and drop a
    cue's last line if that is a number.
    """

    def __init__(self, format: str, text: str) -> None:
        self.format = format
        timings, between = _split_at_timings(text)
        stray = "\n".join(between[0]).strip()
        if format == "srt" and stray and not stray.isdecimal():
            raise TranscriptError(f"it starts with {stray!r:.60}, and no times: is this SubRip?")
        if format == "vtt" and not _OPENINGS["vtt"].match(text):
            raise TranscriptError("it does not start with WEBVTT: is this WebVTT?")

        self._blocks: list[_Block] = []
        self.cues: list[Cue] = []
        lead = between[0]
        for timing, lines in zip(timings, between[1:], strict=True):
            stop = _end_of_text(format, lines)
            own = "\n".join(line.strip() for line in lines[:stop] if line.strip())
            self._blocks.append(_Block(lead, (timing[3] or "").rstrip(), own))
            self.cues.append(self._cue(_milliseconds(timing[1]), _milliseconds(timing[2]), own))
            lead = lines[stop:]
        self._tail = lead

    def _cue(self, start: int, end: int, text: str) -> Cue:
        voices = set(_VTT_VOICE.findall(text)) if self.format == "vtt" else set()
        if len(voices) > 1:  # a cue has one speaker, so these go into its text
            text = _VTT_VOICE.sub(r"\1: ", text)
        speaker = one_line(html.unescape(voices.pop())) if len(voices) == 1 else ""
        is_change = speaker and not (self.cues and self.cues[-1].speaker == speaker)
        runs = _styled_runs(text, self.format)
        return Cue(start, end, runs, f"{speaker}: " if is_change else "", speaker)

    def with_times(self, cues: Sequence[Cue], language: str | None) -> str:
        parts = []
        for number, (block, old, new) in enumerate(zip(self._blocks, self.cues, cues, strict=True)):
            if self.format == "srt":
                parts.append(f"{number + 1}\n{srt_times(new)}{block.settings}\n{block.text}\n\n")
            else:
                times = f"{clock(new.start)} --> {clock(new.end)}{block.settings}"
                parts.append(f"{_tidied(block.lead)}{times}\n{_updated(block.text, old, new)}\n\n")
        return "".join(parts) + (_tidied([*self._tail, ""]) if self.format == "vtt" else "")


def _split_at_timings(text: str) -> tuple[list[re.Match[str]], list[list[str]]]:
    """The lines that hold a cue's times, and the lines before, between and after them."""
    timings: list[re.Match[str]] = []
    between: list[list[str]] = [[]]
    for number, line in enumerate(text.split("\n"), start=1):
        if (timing := _TIMING.fullmatch(line)) and not _is_timetable(timing):
            timings.append(timing)
            between.append([])
        elif _DAMAGED_TIMING.fullmatch(line[:100]):
            raise TranscriptError(f"line {number} has no valid times: correct {line!r:.60}")
        else:
            between[-1].append(line)
    between[-1].append("")  # no cue follows, so the last line cannot be a cue's number
    return timings, between


def _is_timetable(timing: re.Match[str]) -> bool:
    """A cue may well say "9:30 -> 10:15"."""
    return "-->" not in timing[0] and timing[1].replace(":", "", 1).isdecimal()


def _end_of_text(format: str, lines: list[str]) -> int:
    """Where a cue's text stops, and what leads up to the next cue's times starts."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    after_blank = [index for index in filled if index and not lines[index - 1].strip()]
    if not filled:
        return 0
    last = filled[-1]
    touches_times, is_number = last == len(lines) - 1, lines[last].strip().isdecimal()
    if format == "vtt":
        comments = (index for index in after_blank if _VTT_BLOCK.match(lines[index]))
        return next(comments, last if touches_times and last in after_blank else len(lines))
    stands_apart = last in after_blank and len(filled) > 1
    return last if is_number and (touches_times or stands_apart) else len(lines)


def _tidied(lines: list[str]) -> str:
    text = "".join(f"{line.rstrip()}\n" for line in lines)
    return re.sub(r"\n{3,}", "\n\n", text).lstrip("\n")


def _milliseconds(stamp: str) -> int:
    parts = reversed(stamp.replace(",", ".").split(":"))
    return round(1000 * sum(float(part) * 60**power for power, part in enumerate(parts)))


def _updated(text: str, old: Cue, new: Cue) -> str:
    """A WebVTT cue's text names its speaker, and can time its words on the recording's clock."""
    if new.speaker != old.speaker:
        text = vtt_voice(new) + _VTT_VOICE.sub("", text)
    scale = (new.end - new.start) / max(old.end - old.start, 1)

    def move(tag: re.Match[str]) -> str:
        time = new.start + round((_milliseconds(tag[1]) - old.start) * scale)
        return f"<{clock(max(time, 0), always_hours=True)}>"

    return _VTT_TIME_TAG.sub(move, text)


def _styled_runs(text: str, format: str) -> list[Run]:
    runs, styles = [], set[str]()
    for index, part in enumerate(_MARKUP[format].split(text)):
        if index % 2 == 0:
            plain = html.unescape(part) if format == "vtt" else part
            runs.append(Run(plain, "".join(sorted(styles))))
            continue
        for slash, tag, override, switch in _STYLE_TAG.findall(part):
            change = styles.discard if slash or switch == "0" else styles.add
            change((tag or override).lower())
    return as_shown(runs)


class _Ttml:
    """Only its text and times, as pysubs2 reads none of its styles."""

    format = "ttml"

    def __init__(self, text: str) -> None:
        try:
            events = pysubs2.SSAFile.from_string(text.lstrip(), "ttml")
        except (ValueError, LookupError, SyntaxError, NotImplementedError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            remedy = "correct it, or save it as SubRip"
            raise TranscriptError(f"cannot read it as ttml ({cause}): {remedy}") from error
        self.cues = [
            Cue(event.start, event.end, as_shown([Run(event.text.replace(r"\N", "\n"))]))
            for event in events
        ]
        self._language = next(iter(_TTML_LANGUAGE.findall(text)), None)

    def with_times(self, cues: Sequence[Cue], language: str | None) -> str:
        return render_ttml(cues, self._language or language)
