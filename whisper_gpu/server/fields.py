"""A request's fields, under OpenAI's names, and the options that they stand for."""

import difflib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from whisper_gpu import formats
from whisper_gpu.errors import OptionError
from whisper_gpu.languages import language_code
from whisper_gpu.server.bodies import MEDIA_TYPES
from whisper_gpu.server.refusals import VAD_FIELDS, Refusal
from whisper_gpu.server.settings import Settings

T = TypeVar("T")

ALIAS = "whisper-1"  # always stands for the loaded model
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class Fields:
    """Hands out checked values by name. An empty value, as an HTML form sends, counts as none."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        self._asked: list[str] = []
        for name, value in pairs:
            if value:
                self._values.setdefault(name.removesuffix("[]"), []).append(value)

    def every(self, name: str, read: Callable[[str], T]) -> list[T]:
        """`read` raises ValueError, with what it wants instead."""
        self._asked.append(name)
        values = []
        for text in self._values.pop(name, ()):
            try:
                values.append(read(text))
            except OptionError as error:
                raise invalid(name, str(error)) from error
            except ValueError as wanted:
                raise invalid(name, f"{name} cannot be {text!r:.80}: give {wanted}") from None
        return values

    def one(self, name: str, read: Callable[[str], T], default: T) -> T:
        first, *others = self.every(name, read) or [default]
        if any(other != first for other in others):
            raise invalid(name, f"{name} has more than one value: give it once")
        return first

    def refuse_the_rest(self) -> None:
        for name in self._values:
            close = difflib.get_close_matches(name, self._asked, n=1)
            remedy = f"did you mean {close[0]}?" if close else "leave it out"
            raise Refusal(400, "unknown_parameter", f"unknown field {name!r:.80}: {remedy}", name)


def invalid(name: str, message: str) -> Refusal:
    return Refusal(400, "invalid_value", message, name)


def choice(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text not in choices:
            raise ValueError(" or ".join(choices))
        return text

    return read


def number(kind: Callable[[str], Any], low: float, high: float) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        raise ValueError(f"a {'whole ' if kind is int else ''}number from {low} to {high}")

    return read


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError("true or false")
    return _TRUTH[text.lower()]


def check_model(name: str, served: Collection[str]) -> None:
    if name not in served:
        message = f"the model {name!r:.80} is not loaded here: give {' or '.join(served)}"
        raise Refusal(404, "model_not_found", message, "model")


def hints(fields: Fields, settings: Settings, served: Collection[str]) -> dict[str, Any]:
    """The options that uploads and live streams have in common."""
    check_model(fields.one("model", str, ALIAS), served)
    languages = fields.every("languages", language_code)
    options = {
        "language": fields.one("language", language_code, None if languages else settings.language),
        "allowed_languages": languages,
        "initial_prompt": fields.one("prompt", str, None),
        "hotwords": fields.every("keywords", str),
    }
    return {"beam_size": settings.beam_size} | {k: v for k, v in options.items() if v}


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


def read_order(fields: Fields, task: str, settings: Settings, served: Collection[str]) -> Order:
    options = hints(fields, settings, served) | {"task": task}
    format = fields.one("response_format", choice(*MEDIA_TYPES), "json")
    granularities = fields.every("timestamp_granularities", choice("word", "segment"))
    stream, with_files = fields.one("stream", _boolean, False), wants_files(fields)
    if temperature := fields.one("temperature", number(float, 0, 1), 0):
        options["temperature"] = temperature  # 0 keeps the rising ones, as OpenAI's does
    if (track := fields.one("audio_track", number(int, 0, 999), None)) is not None:
        options["audio_track"] = track
    if vad := _chunking(fields):
        options["vad_parameters"] = vad
    fields.refuse_the_rest()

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


def _chunking(fields: Fields) -> dict[str, float]:
    """Audio is always cut by voice activity, so only the detector's settings change anything."""
    fields.every("chunking_strategy", choice("auto"))
    fields.every("chunking_strategy[type]", choice("server_vad"))
    return {
        option: value
        for option, name in VAD_FIELDS.items()
        for value in fields.every(name, number(float, 0, 30_000))
    }
