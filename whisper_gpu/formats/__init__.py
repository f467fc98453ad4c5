"""A transcript as text, subtitles, a table, JSON or a document, and those as files."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path

from whisper_gpu.errors import OptionError
from whisper_gpu.formats import documents
from whisper_gpu.formats.drafts import write_by_draft
from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.paragraphs import split_paragraphs
from whisper_gpu.formats.rttm import render_rttm
from whisper_gpu.formats.subtitles.rules import find_breaches, summary
from whisper_gpu.formats.subtitles.track import Subtitles
from whisper_gpu.formats.text import (
    joined_text,
    milliseconds,
    one_line,
    segment_label,
    speaker_name,
)
from whisper_gpu.results import TranscriptData

__all__ = ["EVERY_FORMAT", "FORMATS", "SUBTITLE_FORMATS", "Layout", "encode", "render", "save"]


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


_PLAIN = {"txt": _render_txt, "tsv": _render_tsv, "json": _render_json}
SUBTITLE_FORMATS = frozenset({"srt", "vtt", "ass", "ttml"})
FORMATS = ("txt", "srt", "vtt", "tsv", "json")  # what "all" means
EVERY_FORMAT = (*FORMATS, "ass", "ttml", "md", "docx", "rttm")


def render(
    transcript: TranscriptData,
    formats: Iterable[str],
    layout: Layout,
    title: str = "",
    on_remark: Callable[[str], object] | None = None,
) -> dict[str, str]:
    """The text of each format but docx, which is not text. Some call the recording `title`.

    `on_remark` is told how many cues do not meet the layout's rules, if any.
    """
    texts, subtitles = {}, None
    for name in formats:
        if name in SUBTITLE_FORMATS:
            subtitles = subtitles or Subtitles.of(transcript, layout)
            texts[name] = subtitles.render(name)
        elif name == "md":
            texts[name] = documents.render_md(split_paragraphs(transcript, layout), title)
        elif name == "txt" and layout.wants_paragraphs:
            texts[name] = documents.render_plain(split_paragraphs(transcript, layout))
        elif name == "rttm":
            texts[name] = render_rttm(transcript, title)
        else:
            texts[name] = _PLAIN[name](transcript)
    if subtitles and on_remark and (breaches := find_breaches(subtitles.with_text)):
        on_remark(f"{summary(breaches, len(subtitles.with_text))} (convert --check lists them)")
    return texts


def encode(
    transcript: TranscriptData,
    formats: Sequence[str],
    layout: Layout,
    title: str = "",
    on_remark: Callable[[str], object] | None = None,
) -> dict[str, bytes]:
    """As `render`, but the bytes of each file, for any format."""
    texts = render(
        transcript, [name for name in formats if name != "docx"], layout, title, on_remark
    )
    # A title or a warning can hold a file's name, and so lone surrogates.
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    if "docx" in formats:
        files["docx"] = documents.render_docx(split_paragraphs(transcript, layout), title)
    return files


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
    data = encode(transcript, [name], layout, path.stem)[name]
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(data)
    else:
        write_by_draft(os.path.realpath(path), data)
