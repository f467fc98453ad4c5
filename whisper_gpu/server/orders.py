"""What an upload asks for, in the fields of OpenAI's API."""

import json
from dataclasses import dataclass
from typing import Any

from whisper_gpu import formats
from whisper_gpu.arguments import SWITCH, TEXT, Kind, choice, number
from whisper_gpu.options import VadOptions, asking_for_speakers
from whisper_gpu.server.bodies import MEDIA_TYPES
from whisper_gpu.server.fields import Fields, invalid, read_options
from whisper_gpu.server.models import ALIAS
from whisper_gpu.server.references import NAMES_FIELD, REFERENCE, REFERENCES_FIELD
from whisper_gpu.server.settings import Settings
from whisper_gpu.voices import NAME

_LONGEST_STRATEGY = 500  # characters, which also bounds how deep its JSON is nested
_STRATEGY = Kind(
    "JSON",
    'auto, or JSON such as {"type": "server_vad"}',
    lambda given: given == "auto" or isinstance(given, dict),
    from_text=lambda text: text if text == "auto" else json.loads(text[:_LONGEST_STRATEGY]),
)


@dataclass(frozen=True)
class Order:
    model: str
    format: str
    granularities: frozenset[str]
    stream: bool
    include: frozenset[str]
    options: dict[str, Any]  # keyword arguments of `transcribe`


def read_order(fields: Fields, task: str, settings: Settings) -> Order:
    model = fields.one("model", TEXT, ALIAS)
    options = read_options(fields, "upload", settings) | {"task": task}
    format = fields.one("response_format", choice(*MEDIA_TYPES), "json")
    granularities = fields.every("timestamp_granularities", choice("word", "segment"))
    stream = fields.one("stream", SWITCH, False)
    include = frozenset(fields.every("include", choice("logprobs", "files")))
    if temperature := fields.one("temperature", number(0, 1)):
        options["temperature"] = temperature  # 0 keeps the rising ones, as OpenAI's does
    if vad := _vad_parameters(fields):
        options["vad_parameters"] = vad
    if known := _known_speakers(fields):
        options["known_speakers"] = known
    fields.one("api-version", TEXT)  # Azure's clients always send it

    if format == "diarized_json" and not options.setdefault("diarize", True):
        raise invalid("diarize", "diarized_json needs speaker labels: leave diarize out")
    is_subtitles = format in formats.SUBTITLE_FORMATS
    # `segment` is the default, which Vercel's AI SDK sends along with any format.
    if "word" in granularities and format != "verbose_json":
        name = "timestamp_granularities"
        raise invalid(name, f"{name} needs response_format=verbose_json")
    if stream and is_subtitles:
        raise invalid("stream", f"{format} cannot be streamed: stream json with include[]=files")
    if include and not (stream or format.endswith("json")):
        raise invalid("include", "include needs response_format=json or verbose_json")
    if "logprobs" in include and asking_for_speakers(options):
        raise invalid("include", "logprobs do not come with speaker labels: drop one of them")
    if "word" in granularities:
        options["word_timestamps"] = True
    elif is_subtitles or include:  # the pass that times the words also scores their tokens
        options["subtitle_timing"] = True
    return Order(model, format, frozenset(granularities or ["segment"]), stream, include, options)


def _vad_parameters(fields: Fields) -> dict[str, Any]:
    """Audio is always cut by voice activity, so only the detector's settings change anything."""
    if isinstance(strategy := fields.one("chunking_strategy", _STRATEGY), dict):
        given = {key: value for key, value in strategy.items() if value is not None}
        fields.add((f"chunking_strategy[{key}]", str(value)) for key, value in given.items())
    fields.one("chunking_strategy[type]", choice("server_vad"))
    return fields.options(VadOptions, "upload")


def _known_speakers(fields: Fields) -> list[tuple[str, bytes]]:
    names, samples = fields.every(NAMES_FIELD, NAME), fields.every(REFERENCES_FIELD, REFERENCE)
    if len(names) != len(samples):
        counts = f"{NAMES_FIELD} has {len(names)} and {REFERENCES_FIELD} has {len(samples)}"
        raise invalid(NAMES_FIELD, f"{counts}: give a reference for each name")
    return list(zip(names, samples, strict=True))
