"""A transcript in the shapes of OpenAI's responses."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from itertools import count, product
from string import ascii_uppercase
from typing import Any

from starlette.responses import Response

from whisper_gpu import formats
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript

MEDIA_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "srt": "text/plain",
    "vtt": "text/vtt",
    "verbose_json": "application/json",
    "diarized_json": "application/json",
}
_LEAST_PROBABILITY = 1e-45  # float32 rounds less to 0, whose logarithm JSON cannot hold
_WARNINGS_IN_HEADER = 10  # proxies refuse headers of more than a few kilobytes


def json_response(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, MEDIA_TYPES["json"])


def plain(transcript: Transcript) -> dict[str, Any]:
    remarks = {key: transcript[key] for key in ("warnings", "notes") if transcript.get(key)}
    return {"text": transcript.text.lstrip(), **remarks}


def usage(transcript: Transcript) -> dict[str, Any]:
    """OpenAI rounds up, and clients in typed languages read the seconds as an integer."""
    return {"usage": {"type": "duration", "seconds": math.ceil(transcript.duration)}}


def languages(transcript: Transcript) -> list[dict[str, str]]:
    codes = [transcript.language, *(segment.language for segment in transcript.segments)]
    return [{"code": code} for code in dict.fromkeys(codes) if code]


def logprobs(segments: Iterable[Segment]) -> list[dict[str, Any]]:
    """A token may hold part of a character, which only its bytes can show."""
    return [
        {
            "token": piece.decode(errors="replace"),
            "logprob": math.log(max(probability, _LEAST_PROBABILITY)),
            "bytes": list(piece),
        }
        for segment in segments
        for piece, probability in segment._scored_tokens
    ]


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
            | ({"speaker": word.speaker} if word.speaker else {})
            for segment in transcript.segments
            for word in segment.words or ()
        ]
    return body


def letter_speakers(transcript: Transcript, known: Collection[str]) -> None:
    """OpenAI calls those who are not known A, B and so on. After Z comes AA."""
    spellings = (each for n in count(1) for each in product(ascii_uppercase, repeat=n))
    letters = (name for name in map("".join, spellings) if name not in known)
    unknown = [speaker for speaker in transcript.speakers or () if speaker not in known]
    transcript.rename_speakers(dict(zip(unknown, letters, strict=False)))


def diarized_segment(segment: Segment) -> dict[str, Any]:
    """It has the same shape in a response and as an event."""
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{segment.id}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text.strip(),
        "speaker": segment.speaker,
    }


def diarized(transcript: Transcript, task: str) -> dict[str, Any]:
    """What `diarized_json` has beyond `json`."""
    segments = list(map(diarized_segment, transcript.segments))
    return {"task": task, "duration": transcript.duration, "segments": segments}


def files(transcript: Transcript, names: tuple[str, ...] = formats.FORMATS) -> dict[str, str]:
    """The contents of the files that the command would write."""
    return formats.render(transcript, names, formats.Layout())


def warning_headers(warnings: list[str]) -> dict[str, str]:
    """Text and subtitles have no other place for warnings. JSON keeps the value to ASCII."""
    return {"Whisper-Warnings": json.dumps(warnings[:_WARNINGS_IN_HEADER])} if warnings else {}
