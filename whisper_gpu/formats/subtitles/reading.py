"""Subtitle files to cues, and back to the same files with only their times changed."""

import copy
import html
import io
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import pysubs2
from pysubs2.formats.substation import parse_tags

from whisper_gpu.errors import TranscriptError
from whisper_gpu.formats.subtitles.cue import Cue, Run
from whisper_gpu.formats.subtitles.writing import (
    WORD_JOINER,
    ass_name,
    ass_text,
    escape_ass,
    render_ttml,
    srt_times,
    vtt_voice,
)
from whisper_gpu.formats.text import clock, one_line, with_newlines

_TIME = r"(?:\d{1,5}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,9})?"
_TIMING = re.compile(rf"\s*({_TIME}) *--?> *({_TIME})(\s.*)?")
_DAMAGED_TIMING = re.compile(r"\W*\d+:\d\S* *--> *\S*\d.*|\W*\d+:\d+:\S* *-->.*")
_VTT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_VTT_TIME_TAG = re.compile(rf"<({_TIME})>")
_VTT_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s++([^<>]*)>")
_MARKUP = {
    "srt": re.compile(r"(</?(?:[bius]|font(?:\s[^<>]*)?)>|\{\\[^{}]*\})", re.IGNORECASE),
    "vtt": re.compile(r"(<rt>[^<>]*</rt>|</?\w[^<>]*>)"),  # ruby is a gloss, and is not spoken
}
_STYLE_TAG = re.compile(r"<(/?)([bius])(?:\.[^<>]*)?>|\\([bius])([01])\b", re.IGNORECASE)
# How each format begins. SubRip has no header, so it goes by its first cue.
_OPENINGS = {
    "vtt": re.compile(r"\s*WEBVTT"),
    "ass": re.compile(r"\s*\[Script Info\]", re.IGNORECASE),
    "ttml": re.compile(r"\s*<(?s:.{0,2000})http://www\.w3\.org/ns/ttml"),
    "srt": re.compile(rf"\s*+(?:\d+\s+)?{_TIME} *--?> *{_TIME}"),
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
    text = with_newlines(text).replace("\ufeff", "")  # joined files keep their marks
    if format in ("srt", "vtt"):
        return _Blocks(format, text)
    return _Events(format, text) if format else None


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
        if timing := _TIMING.fullmatch(line):
            timings.append(timing)
            between.append([])
        elif "-->" in line and _DAMAGED_TIMING.fullmatch(line[:100]):
            raise TranscriptError(f"line {number} has no valid times: correct {line!r:.60}")
        else:
            between[-1].append(line)
    between[-1].append("")  # no cue follows, so the last line cannot be a cue's number
    return timings, between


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
    return _shown(runs)


def _shown(runs: list[Run]) -> list[Run]:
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


class _Events:
    """ASS, its forerunner SSA, or TTML, as pysubs2 reads them."""

    def __init__(self, format: str, text: str) -> None:
        self.format = format
        if format == "ass" and not re.search(r"(?im)^\s*\[Events\]", text):
            raise TranscriptError("it has no [Events]: is this ASS?")
        dialect = "ssa" if format == "ass" and re.search(r"(?i)\[V4 Styles\]", text) else format
        try:
            self._file = pysubs2.SSAFile.from_file(io.StringIO(text.lstrip()), dialect)
        except (ValueError, LookupError, SyntaxError, NotImplementedError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            remedy = "correct it, or save it as SubRip"
            raise TranscriptError(f"cannot read it as {format} ({cause}): {remedy}") from error
        self.cues = list(map(self._cue, self._file))

    def _cue(self, event: pysubs2.SSAEvent) -> Cue:
        styles = self._file.styles
        own = styles.get(event.style, pysubs2.SSAStyle())
        parts = parse_tags(event.text, own, styles) if self.format == "ass" else [(event.text, own)]
        speaker, runs = one_line(event.name), []
        for text, style in () if event.is_comment else parts:
            flags = zip(
                "bius", (style.bold, style.italic, style.underline, style.strikeout), strict=True
            )
            text = text.replace(r"\N", "\n").replace(r"\n", " ").replace(r"\h", "\xa0")
            if not style.drawing:
                runs.append(Run(text, "".join(tag for tag, is_set in flags if is_set)))
        label = f"{speaker}: " if runs and runs[0].text.startswith(f"{speaker}: ") else ""
        runs[:1] = [run._replace(text=run.text.removeprefix(label)) for run in runs[:1]]
        return Cue(event.start, event.end, _shown(runs), label, speaker)

    def with_times(self, cues: Sequence[Cue], language: str | None) -> str:
        if self.format == "ttml":  # pysubs2 reads none of its styles
            return render_ttml(cues, language)
        file = copy.deepcopy(self._file)
        for event, old, new in zip(file, self.cues, cues, strict=True):
            event.start, event.end = new.start, new.end
            if new.speaker != old.speaker:
                event.name = ass_name(new)
                event.text = event.text.replace(old.label, escape_ass(new.label), 1)
        return ass_text(file)
