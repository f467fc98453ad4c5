"""The arguments of faster-whisper's `transcribe`, and the options of ours that they stand for."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

from whisper_gpu.clips import CLIPS
from whisper_gpu.errors import OptionError
from whisper_gpu.faster_whisper.pieces import Span
from whisper_gpu.faster_whisper.vad import VadOptions
from whisper_gpu.options import Options
from whisper_gpu.suggestions import meant_name

_WINDOW_SECONDS = 30

_SAME_IN_OURS = (
    "beam_size", "best_of", "compression_ratio_threshold", "no_speech_threshold", "initial_prompt",
    "prefix", "suppress_blank", "suppress_tokens", "without_timestamps", "max_initial_timestamp",
    "word_timestamps", "prepend_punctuations", "append_punctuations", "multilingual",
    "clip_timestamps", "hallucination_silence_threshold",
)  # fmt: skip
# Any value but the default is ignored, with a warning that says what happens instead.
_NOT_HONOURED = {
    "length_penalty": "hypotheses are ranked by their mean log-probability, as with 1",
    "repetition_penalty": "a window that repeats itself is decoded again",
    "no_repeat_ngram_size": "a window that repeats itself is decoded again",
    "prompt_reset_on_temperature": "the prompt is reset above 0.5",
    "language_detection_threshold": "up to three windows vote on the language",
    "language_detection_segments": "up to three windows vote on the language",
}


@dataclass(kw_only=True)
class TranscriptionOptions:
    """With the defaults of `WhisperModel.transcribe`."""

    beam_size: int = 5
    best_of: int = 5
    patience: float = 1
    length_penalty: float = 1
    repetition_penalty: float = 1
    no_repeat_ngram_size: int = 0
    temperatures: Sequence[float] = Options.temperature
    compression_ratio_threshold: float | None = 2.4
    log_prob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6
    condition_on_previous_text: bool = True
    prompt_reset_on_temperature: float = 0.5
    initial_prompt: str | Iterable[int] | None = None
    prefix: str | None = None
    suppress_blank: bool = True
    suppress_tokens: list[int] | None = field(default_factory=lambda: [-1])
    without_timestamps: bool = False
    max_initial_timestamp: float = 1.0
    word_timestamps: bool = False
    prepend_punctuations: str = Options.prepend_punctuations
    append_punctuations: str = Options.append_punctuations
    multilingual: bool = False
    vad_filter: bool = False
    vad_parameters: dict[str, Any] | VadOptions | None = None
    max_new_tokens: int | None = None
    chunk_length: int | None = None
    clip_timestamps: str | list[float] | list[dict[str, float]] | None = "0"
    hallucination_silence_threshold: float | None = None
    hotwords: str | None = None
    language_detection_threshold: float | None = 0.5
    language_detection_segments: int = 1


def read_arguments(arguments: dict[str, Any], *, is_batched: bool) -> TranscriptionOptions:
    """Settle the defaults, and warn of what cannot be honoured."""
    given = dict(arguments)
    if (temperature := given.pop("temperature", None)) is not None:
        given["temperatures"] = temperature if isinstance(temperature, Iterable) else [temperature]
    known = [each.name for each in dataclasses.fields(TranscriptionOptions)]
    for name in given.keys() - known:
        meant = meant_name(name, ["temperature", *known])
        remedy = f"did you mean {meant!r}?" if meant else "faster-whisper does not have it"
        raise OptionError(f"unknown argument {name!r}: {remedy}")
    batched: dict[str, Any] = {"vad_filter": True, "without_timestamps": True}
    options = TranscriptionOptions(**(batched if is_batched else {}) | given)

    for name, instead in _NOT_HONOURED.items():
        if getattr(options, name) != getattr(TranscriptionOptions, name):
            warn_of_ignored(name, instead)
    if _is_parallel(options, is_batched):
        if given.get("condition_on_previous_text") and not is_batched:  # batches never condition
            reason = "with prefix or multilingual, all windows are decoded at once"
            warn_of_ignored("condition_on_previous_text", reason)
        options.condition_on_previous_text = False
    elif options.chunk_length not in (None, _WINDOW_SECONDS):
        warn_of_ignored("chunk_length", "only BatchedInferencePipeline has shorter windows")

    if _edges_of_clips(options):  # clips take the place of the filter
        options.vad_filter = False
    vad = options.vad_parameters or VadOptions()
    options.vad_parameters = vad = VadOptions(**vad) if isinstance(vad, dict) else vad
    if _is_parallel(options, is_batched):
        longest = min(vad.max_speech_duration_s, options.chunk_length or _WINDOW_SECONDS)
        options.vad_parameters = dataclasses.replace(vad, max_speech_duration_s=longest)
    return options


def our_options(options: TranscriptionOptions, *, is_batched: bool) -> dict[str, Any]:
    ours = {name: getattr(options, name) for name in _SAME_IN_OURS}
    vad: Any = options.vad_parameters
    longest = {"max_speech_duration_s": min(vad.max_speech_duration_s, _WINDOW_SECONDS)}
    # Its hotwords are a prompt, so they often have only spaces between them.
    terms: Any = options.hotwords or ""
    if isinstance(terms, str):
        terms = [terms] if "," in terms else terms.split()
    return ours | {
        "mode": "parallel" if _is_parallel(options, is_batched) else "sequential",
        "condition_on_previous_text": options.condition_on_previous_text,
        "patience": options.patience if options.beam_size > 1 else None,
        "temperature": options.temperatures,
        "logprob_threshold": options.log_prob_threshold,
        "sample_len": options.max_new_tokens,
        "hotwords": terms,
        "vad_filter": options.vad_filter,
        "vad_parameters": (vars(vad) if options.vad_filter else {}) | longest,
    }


def clips_of(options: TranscriptionOptions, duration: float) -> list[Span] | None:
    """In the order given, and each by itself even if they overlap."""
    given: Any = options.clip_timestamps
    if not (edges := _edges_of_clips(options)):
        return None
    if isinstance(given[0], Mapping):
        edges = tuple(float(clip[edge]) for clip in given for edge in ("start", "end"))
    if max(edges[::2]) > duration:
        reason = f"the audio ends at {duration:g} s, and their times are in seconds"
        warn_of_ignored("the late clip_timestamps", reason)
    times = [min(edge, duration) for edge in (*edges, duration)]
    return list(zip(times[::2], times[1::2], strict=False))


def _edges_of_clips(options: TranscriptionOptions) -> tuple[float, ...]:
    given = options.clip_timestamps
    return () if given is None else CLIPS.check("clip_timestamps", given)


def _is_parallel(options: TranscriptionOptions, is_batched: bool) -> bool:
    """Sequential mode has one language, and gives its prefix to every window, not to the first."""
    return is_batched or options.multilingual or bool(options.prefix)


def warn_of_ignored(name: str, instead: str) -> None:
    """The warning points at the line of the program that gave the argument."""
    packages = (frame.f_globals.get("__package__") for frame, _ in walk_stack(currentframe()))
    level = 1 + len(list(takewhile(lambda package: package == __package__, packages)))
    warnings.warn(f"whisper-gpu ignores {name}: {instead}", stacklevel=level)
