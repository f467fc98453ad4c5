"""A transcript as txt, srt, vtt, tsv, json or rttm, and those as files."""

import json
import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from whisper_gpu.errors import OptionError
from whisper_gpu.formats.cues import lay_out
from whisper_gpu.formats.drafts import write_by_draft
from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.rttm import render_rttm
from whisper_gpu.formats.subtitles import render_srt, render_vtt
from whisper_gpu.formats.text import (
    joined_text,
    milliseconds,
    one_line,
    segment_label,
    speaker_name,
)
from whisper_gpu.results import TranscriptData

__all__ = ["EVERY_FORMAT", "FORMATS", "SUBTITLE_FORMATS", "Layout", "render", "save"]


def _render_txt(transcript: TranscriptData) -> str:
    """A line for each segment or, where speakers are known, for each turn."""
    lines: list[str] = []
    segments = [segment for segment in transcript.segments if one_line(segment.text)]
    for name, run in groupby(segments, speaker_name):
        if name:
            lines.append(f"{name}: {one_line(joined_text(list(run)))}")
        else:
            lines += (segment_label(segment) + one_line(segment.text) for segment in run)
    return "".join(f"{line}\n" for line in lines)


def _render_tsv(transcript: TranscriptData) -> str:
    segments = transcript.segments
    columns: dict[str, Sequence[object]] = {
        "start": [milliseconds(segment.start) for segment in segments],
        "end": [milliseconds(segment.end) for segment in segments],
        "text": [_cell(segment.text) for segment in segments],
    }
    if any(segment.channel is not None for segment in segments):
        columns["channel"] = ["" if s.channel is None else s.channel for s in segments]
    if transcript.speakers is not None:
        columns["speaker"] = [_cell(speaker_name(segment)) for segment in segments]
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def _cell(text: str) -> str:
    text = one_line(text)
    if text.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        return "'" + text
    if text.startswith('"'):  # a reader would take it for quoting, and swallow the next rows
        return '"' + text.replace('"', '""') + '"'
    return text


def _render_json(transcript: TranscriptData) -> str:
    return json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n"


_SUBTITLES = {"srt": render_srt, "vtt": render_vtt}
_PLAIN = {"txt": _render_txt, "tsv": _render_tsv, "json": _render_json}
SUBTITLE_FORMATS = frozenset(_SUBTITLES)
FORMATS = ("txt", "srt", "vtt", "tsv", "json")  # what "all" means: any transcript can give these
EVERY_FORMAT = (*FORMATS, "rttm")


def render(
    transcript: TranscriptData, formats: Iterable[str], layout: Layout, title: str = ""
) -> dict[str, str]:
    """The text of each format. Subtitles share one layout; RTTM calls the recording `title`."""
    texts, cues = {}, None
    for name in formats:
        if name in _SUBTITLES:
            cues = lay_out(transcript, layout) if cues is None else cues
            texts[name] = _SUBTITLES[name](cues, layout.highlight_words)
        elif name == "rttm":
            texts[name] = render_rttm(transcript, title)
        else:
            texts[name] = _PLAIN[name](transcript)
    return texts


def save(
    transcript: TranscriptData, path: str | os.PathLike[str], format: str | None, layout: Layout
) -> None:
    path = Path(path)
    name = (format or path.suffix).removeprefix(".").lower()
    if name not in EVERY_FORMAT:
        raise OptionError(
            f"cannot save {path} as {name!r}: end the name in one of {', '.join(EVERY_FORMAT)}, "
            "or give one of them as format"
        )
    text = render(transcript, [name], layout, path.stem)[name]
    data = text.encode(errors="backslashreplace")  # a file's name may hold lone surrogates
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(data)
    else:
        write_by_draft(os.path.realpath(path), data)
