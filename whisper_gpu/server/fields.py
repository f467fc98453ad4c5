"""A request's fields, under OpenAI's names, and the options that they stand for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from whisper_gpu import formats
from whisper_gpu.arguments import SWITCH, TEXT, Kind, choice, declared, number
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, VadOptions
from whisper_gpu.server.bodies import MEDIA_TYPES
from whisper_gpu.server.references import NAMES_FIELD, REFERENCE, REFERENCES_FIELD
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings
from whisper_gpu.suggestions import meant_name
from whisper_gpu.text.pairs import split_pair
from whisper_gpu.voices import NAME

ALIAS = "whisper-1"  # always stands for the loaded model
_PAIR = Kind("OLD => NEW", "old => new", convert=split_pair)


class Fields:
    """Hands out checked values by name. An empty value, as an HTML form sends, counts as none."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        self._asked: list[str] = []
        for name, value in pairs:
            if value:
                self._values.setdefault(name.removesuffix("[]"), []).append(value)

    def every(self, name: str, kind: Kind) -> list[Any]:
        self._asked.append(name)
        try:
            return [kind.check(name, kind.read(name, text)) for text in self._values.pop(name, ())]
        except OptionError as error:
            raise invalid(name, str(error)) from error

    def one(self, name: str, kind: Kind, default: Any = None) -> Any:
        first, *others = self.every(name, kind) or [default]
        if any(other != first for other in others):
            raise invalid(name, f"{name} has more than one value: give it once")
        return first

    def options(self, declaring: type, route: str) -> dict[str, Any]:
        """The values given for those of a dataclass's options that are fields of this route."""
        given = {}
        for name, option in declared(declaring).items():
            if not option.server or route not in option.routes:
                continue
            if option.server.endswith("[]") and option.kind.item:
                given[name] = self.every(option.server.removesuffix("[]"), option.kind.item) or None
            else:
                given[name] = self.one(option.server, option.kind)
        return {name: value for name, value in given.items() if value is not None}

    def refuse_the_rest(self) -> None:
        for name in self._values:
            meant = meant_name(name, self._asked)
            remedy = f"did you mean {meant}?" if meant else "leave it out"
            raise Refusal(400, "unknown_parameter", f"unknown field {name!r:.80}: {remedy}", name)


def invalid(name: str, message: str) -> Refusal:
    return Refusal(400, "invalid_value", message, name)


def check_model(name: str, served: Collection[str]) -> None:
    if name not in served:
        message = f"the model {name!r:.80} is not loaded here: give {' or '.join(served)}"
        raise Refusal(404, "model_not_found", message, "model")


def read_options(
    fields: Fields, route: str, settings: Settings, served: Collection[str]
) -> dict[str, Any]:
    """The keyword arguments that an upload or a live stream asks for, and our defaults."""
    check_model(fields.one("model", TEXT, ALIAS), served)
    options = {"beam_size": settings.beam_size} | fields.options(Options, route)
    if settings.language and "allowed_languages" not in options:
        options.setdefault("language", settings.language)
    # Only pairs are taken here. As text, the option would name a file on this machine.
    if pairs := fields.every("replace", _PAIR):
        options["replace"] = pairs
    return options


def wants_files(fields: Fields) -> bool:
    return bool(fields.every("include", choice("files")))


@dataclass(frozen=True)
class Order:
    """What an upload asks for."""

    format: str
    granularities: frozenset[str]
    stream: bool
    with_files: bool
    options: dict[str, Any]  # keyword arguments of `transcribe`


def _known_speakers(fields: Fields) -> list[tuple[str, bytes]]:
    names, samples = fields.every(NAMES_FIELD, NAME), fields.every(REFERENCES_FIELD, REFERENCE)
    if len(names) != len(samples):
        counts = f"{NAMES_FIELD} has {len(names)} and {REFERENCES_FIELD} has {len(samples)}"
        raise invalid(NAMES_FIELD, f"{counts}: give a reference for each name")
    return list(zip(names, samples, strict=True))


def read_order(fields: Fields, task: str, settings: Settings, served: Collection[str]) -> Order:
    options = read_options(fields, "upload", settings, served) | {"task": task}
    format = fields.one("response_format", choice(*MEDIA_TYPES), "json")
    granularities = fields.every("timestamp_granularities", choice("word", "segment"))
    stream, with_files = fields.one("stream", SWITCH, False), wants_files(fields)
    if temperature := fields.one("temperature", number(0, 1)):
        options["temperature"] = temperature  # 0 keeps the rising ones, as OpenAI's does
    # Audio is always cut by voice activity, so only the detector's settings change anything.
    fields.every("chunking_strategy", choice("auto"))
    fields.every("chunking_strategy[type]", choice("server_vad"))
    if vad := fields.options(VadOptions, "upload"):
        options["vad_parameters"] = vad
    if known := _known_speakers(fields):
        options["known_speakers"] = known
    fields.refuse_the_rest()

    if format == "diarized_json" and not options.setdefault("diarize", True):
        raise invalid("diarize", "diarized_json needs speaker labels: leave diarize out")
    is_subtitles = format in formats.SUBTITLE_FORMATS
    if granularities and format != "verbose_json":
        name = "timestamp_granularities"
        raise invalid(name, f"{name} needs response_format=verbose_json")
    if stream and is_subtitles:
        raise invalid("stream", f"{format} cannot be streamed: stream json with include[]=files")
    if with_files and not (stream or format.endswith("json")):
        raise invalid("include", "include needs response_format=json or verbose_json")
    if "word" in granularities:
        options["word_timestamps"] = True
    elif is_subtitles or with_files:
        options["subtitle_timing"] = True
    return Order(format, frozenset(granularities or ["segment"]), stream, with_files, options)
