"""A transcript in the shapes of OpenAI's responses."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from whisper_gpu import formats
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.transcript import Transcript

MEDIA_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "srt": "text/plain",
    "vtt": "text/vtt",
    "verbose_json": "application/json",
}
_WARNINGS_IN_HEADER = 10  # proxies refuse headers of more than a few kilobytes


def json_response(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, MEDIA_TYPES["json"])


def plain(transcript: Transcript) -> dict[str, Any]:
    remarks = {key: transcript[key] for key in ("warnings", "notes") if transcript.get(key)}
    return {"text": transcript.text.lstrip(), **remarks}


def usage(transcript: Transcript) -> dict[str, Any]:
    return {"usage": {"type": "duration", "seconds": transcript.duration}}


def details(transcript: Transcript, task: str, granularities: frozenset[str]) -> dict[str, Any]:
    """What `verbose_json` has beyond `json`."""
    language = "en" if task == "translate" else transcript.language
    body: dict[str, Any] = {
        "task": task,
        "language": LANGUAGES[language].lower() if language else "unknown",
        "duration": transcript.duration,
    }
    if "segment" in granularities:
        body["segments"] = [
            {key: segment[key] for key in segment if key != "words"}
            for segment in transcript.segments
        ]
    if "word" in granularities:
        body["words"] = [
            {"word": word.word.strip(), "start": word.start, "end": word.end}
            for segment in transcript.segments
            for word in segment.words or ()
        ]
    return body


def files(transcript: Transcript, names: tuple[str, ...] = formats.FORMATS) -> dict[str, str]:
    """The contents of the files that the command would write."""
    return formats.render(transcript, names, formats.Layout())


def warning_headers(transcript: Transcript) -> dict[str, str]:
    """Text and subtitles have no other place for warnings. JSON keeps the value to ASCII."""
    warnings = transcript.warnings[:_WARNINGS_IN_HEADER]
    return {"Whisper-Warnings": json.dumps(warnings)} if warnings else {}
