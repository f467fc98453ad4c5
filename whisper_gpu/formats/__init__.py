"""A transcript as txt, srt, vtt, tsv or json, and those as files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from whisper_gpu.errors import OptionError
from whisper_gpu.formats.cues import lay_out
from whisper_gpu.formats.drafts import write_by_draft
from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.subtitles import render_srt, render_vtt
from whisper_gpu.formats.text import channel_label, milliseconds, one_line
from whisper_gpu.results import TranscriptData

__all__ = ["FORMATS", "SUBTITLE_FORMATS", "Layout", "render", "save"]


def _render_txt(transcript: TranscriptData) -> str:
    lines = ((segment.channel, one_line(segment.text)) for segment in transcript.segments)
    return "".join(f"{channel_label(channel)}{line}\n" for channel, line in lines if line)


def _render_tsv(transcript: TranscriptData) -> str:
    rows: list[tuple[object, ...]] = [("start", "end", "text", "channel")]
    for segment in transcript.segments:
        times = milliseconds(segment.start), milliseconds(segment.end)
        rows.append(
            (*times, _cell(segment.text), "" if segment.channel is None else segment.channel)
        )
    n_columns = 4 if any(segment.channel is not None for segment in transcript.segments) else 3
    return "".join("\t".join(map(str, row[:n_columns])) + "\n" for row in rows)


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
FORMATS = ("txt", "srt", "vtt", "tsv", "json")


def render(transcript: TranscriptData, formats: Iterable[str], layout: Layout) -> dict[str, str]:
    """The text of each format. The subtitle formats share one layout of the cues."""
    texts, cues = {}, None
    for name in formats:
        if name in _SUBTITLES:
            cues = lay_out(transcript, layout) if cues is None else cues
            texts[name] = _SUBTITLES[name](cues, layout.highlight_words)
        else:
            texts[name] = _PLAIN[name](transcript)
    return texts


def save(
    transcript: TranscriptData, path: str | os.PathLike[str], format: str | None, layout: Layout
) -> None:
    path = Path(path)
    name = (format or path.suffix).removeprefix(".").lower()
    if name not in FORMATS:
        raise OptionError(
            f"cannot save {path} as {name!r}: end the name in one of {', '.join(FORMATS)}, "
            "or give one of them as format"
        )
    text = render(transcript, [name], layout)[name]
    data = text.encode(errors="backslashreplace")  # a file's name may hold lone surrogates
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(data)
    else:
        write_by_draft(os.path.realpath(path), data)
