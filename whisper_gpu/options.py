"""Every setting that shapes a transcript: what callers may write, and its checked form."""

import difflib
import functools
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, Unpack

from whisper_gpu.errors import OptionError
from whisper_gpu.languages import language_code
from whisper_gpu.search.request import MAX_WIDTH

Mode = Literal["parallel", "sequential"]
Task = Literal["transcribe", "translate"]
Prompt = str | tuple[int, ...]  # text, or token ids


class VadArguments(TypedDict, total=False):
    threshold: float
    neg_threshold: float | None
    min_speech_duration_ms: float
    max_speech_duration_s: float
    min_silence_duration_ms: float
    speech_pad_ms: float


class OptionArguments(TypedDict, total=False):
    """The keyword arguments of `transcribe()`. `Options` has their defaults."""

    mode: Mode | None
    task: Task
    language: str | None
    allowed_languages: str | Iterable[str] | None
    multilingual: bool
    temperature: float | Iterable[float]
    beam_size: int | None
    best_of: int | None
    patience: float | None
    length_penalty: float | None
    seed: int
    sample_len: int | None
    suppress_tokens: str | Iterable[int] | None
    suppress_blank: bool
    without_timestamps: bool
    max_initial_timestamp: float | None
    compression_ratio_threshold: float | None
    logprob_threshold: float | None
    no_speech_threshold: float | None
    initial_prompt: str | Iterable[int] | None
    prompt: str | Iterable[int] | None  # another name for initial_prompt
    carry_initial_prompt: bool
    condition_on_previous_text: bool | None
    prefix: str | Iterable[int] | None
    hotwords: str | Iterable[str] | None
    word_timestamps: bool
    subtitle_timing: bool
    prepend_punctuations: str
    append_punctuations: str
    hallucination_silence_threshold: float | None
    clip_timestamps: str | Iterable[float] | None
    vad_filter: bool | None
    vad_parameters: VadArguments | None
    audio_track: int | None
    split_channels: bool
    max_duration: float | None


@dataclass(frozen=True, kw_only=True)
class VadOptions:
    """How voice activity becomes stretches of speech, under faster-whisper's names."""

    threshold: float = 0.5  # speech starts at this probability
    neg_threshold: float | None = None  # and ends below this one; None is threshold - 0.15
    min_speech_duration_ms: float = 0  # shorter stretches are dropped
    max_speech_duration_s: float = 30  # longer ones are cut at a pause; a window holds 30 s
    min_silence_duration_ms: float = 2000  # shorter pauses stay inside their stretch
    speech_pad_ms: float = 400  # kept on both sides of a stretch


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked settings. Build them with `Options.parse`."""

    mode: Mode = "parallel"
    task: Task = "transcribe"
    language: str | None = None
    allowed_languages: tuple[str, ...] = ()
    multilingual: bool = False

    temperature: tuple[float, ...] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    beam_size: int = 5
    best_of: int = 5
    patience: float = 1.0
    length_penalty: float | None = None
    seed: int = 0
    sample_len: int | None = None
    suppress_tokens: tuple[int, ...] = (-1,)  # -1 stands for the non-speech symbols
    suppress_blank: bool = True
    without_timestamps: bool = False
    max_initial_timestamp: float | None = 1.0

    compression_ratio_threshold: float | None = 2.4
    logprob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6

    initial_prompt: Prompt | None = None
    carry_initial_prompt: bool = False
    condition_on_previous_text: bool | None = None  # None: only for a doubtful window
    prefix: Prompt | None = None
    hotwords: str = ""

    word_timestamps: bool = False
    subtitle_timing: bool = False  # time words for cue layout, changing neither text nor JSON
    prepend_punctuations: str = "\"'“¿([{-"
    append_punctuations: str = "\"'.。,，!！?？:：”)]}、"  # noqa: RUF001
    hallucination_silence_threshold: float | None = None

    clip_timestamps: tuple[float, ...] = ()  # start, end, start...; an odd one runs to the end
    vad_filter: bool = True  # False by default in sequential mode
    vad_parameters: VadOptions = field(default_factory=VadOptions)

    audio_track: int | None = None  # among a file's audio tracks, from 0; None is its default
    split_channels: bool = False
    max_duration: float | None = None  # seconds; a longer recording is refused

    @classmethod
    def parse(cls, **arguments: Unpack[OptionArguments]) -> "Options":
        """Check a caller's arguments, and settle the defaults that depend on the mode."""
        given = _read_all(arguments, _READERS, "option")
        if "prompt" in given:
            if "initial_prompt" in given:
                raise OptionError("prompt is another name for initial_prompt: give one of them")
            given["initial_prompt"] = given.pop("prompt")
        if given.get("condition_on_previous_text") and "mode" not in given:
            given["mode"] = "sequential"
            _note_once("condition_on_previous_text=True selects sequential mode, which is slower")
        if given.get("mode") == "sequential":
            given = {"condition_on_previous_text": True, "vad_filter": False} | given
        options = cls(**given)
        options._check_together()
        return options

    def _check_together(self) -> None:
        if self.mode == "parallel" and self.condition_on_previous_text:
            raise OptionError(
                "condition_on_previous_text needs sequential mode, since parallel mode decodes "
                "all windows at once: drop it, or drop mode"
            )
        if self.mode == "sequential" and self.multilingual:
            raise OptionError(
                "multilingual needs parallel mode: drop mode and condition_on_previous_text"
            )
        if self.language and self.multilingual:
            raise OptionError("multilingual detects languages: use allowed_languages, not language")
        if self.language and self.allowed_languages and self.language not in self.allowed_languages:
            raise OptionError(f"language {self.language!r} is not in allowed_languages: drop one")
        if self.patience != 1 and self.beam_size == 1:
            raise OptionError("patience needs beam search: give a beam_size above 1, or drop it")
        if not 1 <= round(self.beam_size * self.patience) <= 4 * MAX_WIDTH:
            raise OptionError(f"beam_size times patience must be from 1 to {4 * MAX_WIDTH}")
        if not self.vad_filter and self._ignores_vad_parameters():
            _note_once("vad_parameters drop no audio without vad_filter: set it to True")
        if self.hallucination_silence_threshold is not None and not self.word_timestamps:
            _note_once("hallucination_silence_threshold has no effect without word_timestamps")

    def _ignores_vad_parameters(self) -> bool:
        """Parallel mode cuts its windows by `max_speech_duration_s` even without the filter."""
        used = VadOptions()
        if self.mode == "parallel":
            used = VadOptions(max_speech_duration_s=self.vad_parameters.max_speech_duration_s)
        return self.vad_parameters != used


@functools.cache
def _note_once(note: str) -> None:
    logging.getLogger("whisper_gpu").warning(note)


# A reader takes an option's name and what the caller gave, and returns the checked value.
_Reader = Callable[[str, Any], Any]
_UNSET = object()  # from a reader: leave the option at its default


def _read_all(given: Mapping[str, Any], readers: dict[str, _Reader], kind: str) -> dict[str, Any]:
    for name in given:
        if name not in readers:
            close = difflib.get_close_matches(str(name), readers, n=1)
            remedy = f"did you mean {close[0]!r}?" if close else f"use {', '.join(readers)}"
            raise OptionError(f"unknown {kind} {name!r}: {remedy}")
    read = {name: readers[name](name, value) for name, value in given.items()}
    return {name: value for name, value in read.items() if value is not _UNSET}


def _refuse(name: str, value: object, wanted: str) -> OptionError:
    return OptionError(f"{name} cannot be {value!r}: give {wanted}")


def _optional(read: _Reader, none: object = _UNSET) -> _Reader:
    return lambda name, value: none if value is None else read(name, value)


def _instance(kind: type, wanted: str) -> _Reader:
    def read(name: str, value: Any) -> Any:
        if not isinstance(value, kind):
            raise _refuse(name, value, wanted)
        return value

    return read


def _choice(*choices: str) -> _Reader:
    def read(name: str, value: Any) -> Any:
        if value not in choices:
            raise _refuse(name, value, " or ".join(choices))
        return value

    return read


def _number(low: float = -math.inf, high: float = math.inf, *, whole: bool = False) -> _Reader:
    wanted = "a whole number" if whole else "a number"
    if math.isfinite(low):
        wanted += f" from {low} to {high}" if math.isfinite(high) else f" of at least {low}"

    def read(name: str, value: Any) -> float:
        is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            raise _refuse(name, value, wanted)
        return int(value) if whole else float(value)

    return read


def _several(read: _Reader, from_text: Callable[[str], object]) -> _Reader:
    """One value, an iterable of them, or text with commas between them."""

    def read_several(name: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            try:
                value = [from_text(part.strip()) for part in value.split(",") if part.strip()]
            except ValueError:
                raise _refuse(name, value, "numbers separated by commas") from None
        items = value if isinstance(value, Iterable) else [value]
        return tuple(read(name, item) for item in items)

    return read_several


_flag = _instance(bool, "True or False")
_text = _instance(str, "text")
_MAX_SECONDS = 10**9  # keeps infinity out of values that become frame numbers
MAX_PROMPT_LENGTH = 100_000  # characters or token ids; the model sees the last 223 tokens at most


def _language(name: str, value: Any) -> str:
    return language_code(_text(name, value))


def _prompt(name: str, value: Any) -> Prompt:
    prompt: Prompt = (
        value if isinstance(value, str) else _several(_number(0, whole=True), int)(name, value)
    )
    _check_length(name, prompt)
    return prompt


def _hotwords(name: str, value: Any) -> str:
    text = value.strip() if isinstance(value, str) else ", ".join(_several(_text, str)(name, value))
    _check_length(name, text)
    return text


def _check_length(name: str, prompt: Prompt) -> None:
    if len(prompt) > MAX_PROMPT_LENGTH:
        unit = "characters" if isinstance(prompt, str) else "tokens"
        raise OptionError(
            f"{name} has {len(prompt)} {unit}, and the limit is {MAX_PROMPT_LENGTH}: "
            "shorten it, since the model takes in only about 150 words"
        )


def _temperatures(name: str, value: Any) -> tuple[float, ...]:
    temperatures: tuple[float, ...] = _several(_number(0, 100), float)(name, value)
    if not temperatures:
        raise _refuse(name, value, "at least one temperature")
    return temperatures


def _clips(name: str, value: Any) -> tuple[float, ...]:
    times: tuple[float, ...] = _several(_number(0, _MAX_SECONDS), float)(name, value)
    if list(times) != sorted(times):
        raise _refuse(name, value, "start,end,start,end... in seconds, in rising order")
    return () if times == (0,) else times


def _vad_parameters(name: str, value: Any) -> VadOptions:
    _instance(Mapping, f"a dict with any of {', '.join(_VAD_READERS)}")(name, value)
    vad = VadOptions(**_read_all(value, _VAD_READERS, "voice-activity setting"))
    if vad.neg_threshold is not None and vad.neg_threshold > vad.threshold:
        raise _refuse("neg_threshold", vad.neg_threshold, f"at most threshold, {vad.threshold}")
    return vad


_VAD_READERS: dict[str, _Reader] = {
    "threshold": _number(0, 1),
    "neg_threshold": _optional(_number(0, 1)),
    "min_speech_duration_ms": _number(0, 30_000),
    "max_speech_duration_s": _number(1),
    "min_silence_duration_ms": _number(0, 30_000),
    "speech_pad_ms": _number(0, 10_000),
}

_READERS: dict[str, _Reader] = {
    **{option.name: _flag for option in fields(Options) if option.type is bool},
    "mode": _optional(_choice("parallel", "sequential")),
    "task": _choice("transcribe", "translate"),
    "language": _optional(_language),
    "allowed_languages": _optional(_several(_language, str)),
    "temperature": _temperatures,
    "beam_size": _optional(_number(1, MAX_WIDTH, whole=True), none=1),
    "best_of": _optional(_number(1, MAX_WIDTH, whole=True), none=1),
    "patience": _optional(_number(0, 4 * MAX_WIDTH)),
    "length_penalty": _optional(_number(0, 1)),
    "seed": _number(whole=True),
    "sample_len": _optional(_number(1, whole=True)),
    "suppress_tokens": _optional(_several(_number(-1, whole=True), int), none=()),
    "max_initial_timestamp": _optional(_number(0, 30), none=None),
    "compression_ratio_threshold": _optional(_number(0), none=None),
    "logprob_threshold": _optional(_number(), none=None),
    "no_speech_threshold": _optional(_number(0), none=None),
    "initial_prompt": _optional(_prompt),
    "prompt": _optional(_prompt),
    "condition_on_previous_text": _optional(_flag),
    "prefix": _optional(_prompt),
    "hotwords": _optional(_hotwords),
    "prepend_punctuations": _text,
    "append_punctuations": _text,
    "hallucination_silence_threshold": _optional(_number(0)),
    "clip_timestamps": _optional(_clips),
    "vad_filter": _optional(_flag),
    "vad_parameters": _optional(_vad_parameters),
    "audio_track": _optional(_number(0, whole=True)),
    "max_duration": _optional(_number(0)),
}
