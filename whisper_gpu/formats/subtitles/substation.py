"""An ASS or SSA file to cues, and back to the same file with only its times changed.

pysubs2 takes no notice of a `Format` line, so it would misread a file with other columns than the
usual ones. Its writer leaves out comments and the sections that it does not know.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pysubs2
from pysubs2.formats.substation import (
    EVENT_FORMAT_LINE,
    STYLE_FORMAT_LINE,
    SubstationFormat,
    parse_tags,
)

from whisper_gpu.errors import TranscriptError
from whisper_gpu.formats.subtitles.cue import Cue, Run, as_shown
from whisper_gpu.formats.subtitles.writing import ass_name, check_ass_times, escape_ass
from whisper_gpu.formats.text import one_line

_TIME = re.compile(r"\s*(-?)(\d{1,5}):(\d\d?):(\d\d?(?:\.\d+)?)\s*")
_HEADING = re.compile(r"\[(?:events|v4\+? styles)\]")
_EMPHASES = {"b": "bold", "i": "italic", "u": "underline", "s": "strikeout"}


class _Event(NamedTuple):
    place: int  # of its line, from 0
    kind: str
    fields: dict[str, str]  # by their names in lower case, in the file's order


class Substation:
    format = "ass"

    def __init__(self, text: str) -> None:
        if not re.search(r"(?im)^\s*\[Events\]", text):
            raise TranscriptError("it has no [Events]: is this ASS?")
        self._lines = [line.strip() for line in text.split("\n")]
        self._events: list[_Event] = []
        self._styles: dict[str, pysubs2.SSAStyle] = {}
        dialect = "ssa" if re.search(r"(?i)\[V4 Styles\]", text) else "ass"
        self._is_usual_ssa = dialect == "ssa"
        section, names = "", list[str]()
        for place, line in enumerate(self._lines):
            kind, _, rest = line.partition(":")
            if heading := _HEADING.match(line.lower()):
                section = heading[0]
                usual = EVENT_FORMAT_LINE if section == "[events]" else STYLE_FORMAT_LINE
                names = _names(usual[dialect])
            elif kind == "Format":
                self._is_usual_ssa &= _names(line) == names
                names = _names(line)
            elif kind == "Style" and section.endswith("styles]"):
                self._add_style(dict(zip(names, map(str.strip, rest.split(",")), strict=False)))
            elif kind in ("Dialogue", "Comment") and section == "[events]":
                values = rest.lstrip().split(",", len(names) - 1)
                if len(values) < len(names) or not {"start", "end", "text"} <= set(names):
                    raise TranscriptError(f"line {place + 1} lacks a field: correct {line!r:.60}")
                self._events.append(_Event(place, kind, dict(zip(names, values, strict=True))))
        self.cues = list(map(self._cue, self._events))

    def _add_style(self, fields: dict[str, str]) -> None:
        style = self._styles[fields.get("name", "")] = pysubs2.SSAStyle()
        for name in _EMPHASES.values():
            setattr(style, name, fields.get(name, "0") != "0")

    def _cue(self, event: _Event) -> Cue:
        own = self._styles.get(event.fields.get("style", "").strip(), pysubs2.SSAStyle())
        parts = parse_tags(event.fields["text"], own, self._styles)
        speaker, runs = one_line(event.fields.get("name", "")), []
        for text, style in parts if event.kind == "Dialogue" else ():
            text = text.replace(r"\N", "\n").replace(r"\n", " ").replace(r"\h", "\xa0")
            if not style.drawing:
                tags = (tag for tag, name in _EMPHASES.items() if getattr(style, name))
                runs.append(Run(text, "".join(tags)))
        label = f"{speaker}: " if runs and runs[0].text.startswith(f"{speaker}: ") else ""
        runs[:1] = [run._replace(text=run.text.removeprefix(label)) for run in runs[:1]]
        return Cue(_time(event, "start"), _time(event, "end"), as_shown(runs), label, speaker)

    def with_times(self, cues: Sequence[Cue], language: str | None) -> str:
        check_ass_times(cues)
        lines = self._lines.copy()
        for event, old, new in zip(self._events, self.cues, cues, strict=True):
            start, end = map(SubstationFormat.ms_to_timestamp, (new.start, new.end))
            fields = event.fields | {"start": start, "end": end}
            if new.speaker != old.speaker and "name" in fields:
                fields["name"] = ass_name(new)
                fields["text"] = fields["text"].replace(old.label, escape_ass(new.label), 1)
            lines[event.place] = f"{event.kind}: {','.join(fields.values())}"
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() + "\n"
        return _upgraded(text) if self._is_usual_ssa else text


def _upgraded(ssa: str) -> str:
    try:
        return pysubs2.SSAFile.from_string(ssa, "ssa").to_string("ass", header_notice="")
    except (ValueError, LookupError) as error:
        raise TranscriptError(f"cannot read its styles ({error}): correct them") from error


def _names(format_line: str) -> list[str]:
    """Some programs call the speaker's column Actor."""
    names = [name.strip() for name in format_line.lower().partition(":")[2].split(",")]
    return ["name" if name == "actor" else name for name in names]


def _time(event: _Event, name: str) -> int:
    if not (time := _TIME.fullmatch(value := event.fields[name])):
        raise TranscriptError(f"line {event.place + 1} has no valid times: correct {value!r:.60}")
    sign, hours, minutes, seconds = time.groups()
    total = round(1000 * (3600 * int(hours) + 60 * int(minutes) + float(seconds)))
    return -total if sign else total
