"""The flags that stand for the options of `transcribe()`, for every subcommand that takes them."""

import argparse
from dataclasses import fields
from typing import Any

from whisper_gpu import formats
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, VadOptions
from whisper_gpu_cli.parsing import Parser, Section, number, or_none, whole

_TEMPERATURE_STEP = 0.2


def add_flags(parser: Parser) -> None:
    _add_audio(Section(parser, "tracks and channels"))
    _add_language(Section(parser, "language and prompts"))
    _add_words(Section(parser, "word times"))
    _add_windows(Section(parser, "finding speech"))
    _add_search(Section(parser, "search"))
    _add_fallback(Section(parser, "retrying a window"))


def _add_audio(flags: Section) -> None:
    flags.add("--audio_track", or_none(whole), "N", "counted from 0 (default: the file's default)")
    flags.switch("--split_channels", "transcribe each channel by itself, and label it")
    flags.add("--max_duration", or_none(number), "SECONDS", "refuse longer recordings")


def _add_language(flags: Section) -> None:
    flags.add("--task", str, "TASK", "transcribe (default), or translate into English")
    flags.add("--language", _language, "LANGUAGE", "a code or a name (default: detect it)")
    flags.add("--allowed_languages", or_none(str), "LIST", "detect only among these, as in en,de")
    flags.switch("--multilingual", "detect the language of each stretch of speech")
    flags.add("--initial_prompt", str, "TEXT", "text to continue from: sets spelling and style")
    flags.switch("--carry_initial_prompt", "in sequential mode, prompt every window with it")
    flags.add("--hotwords", str, "TEXT", "names and terms to expect")
    flags.switch(
        "--condition_on_previous_text",
        "prompt each window with the text before it; True selects sequential mode",
    )


def _language(text: str) -> str | None:
    return None if text.lower() in ("none", "auto") else text


def _add_words(flags: Section) -> None:
    flags.switch("--word_timestamps", "put each word's times and probability in the JSON")
    flags.add("--prepend_punctuations", str, "MARKS", "marks that join the word after them")
    flags.add("--append_punctuations", str, "MARKS", "marks that join the word before them")
    flags.add(
        "--hallucination_silence_threshold",
        or_none(number),
        "SECONDS",
        "with word times, drop doubtful text between silences this long",
    )


def _add_windows(flags: Section) -> None:
    flags.add(
        "--mode",
        str,
        "MODE",
        "parallel (default) cuts at pauses and decodes all windows at once; "
        "sequential goes window by window, as openai-whisper does",
    )
    flags.add("--clip_timestamps", str, "LIST", "only these parts: start,end,start... in seconds")
    flags.switch("--vad_filter", "skip what is not speech (default: True in parallel mode)")
    for name, metavar, about in (
        ("threshold", "P", "the probability at which speech starts"),
        ("neg_threshold", "P", "and the one below which it ends"),
        ("min_speech_duration_ms", "MS", "drop shorter speech"),
        ("max_speech_duration_s", "SECONDS", "cut longer speech"),
        ("min_silence_duration_ms", "MS", "the shortest pause to skip"),
        ("speech_pad_ms", "MS", "audio kept around speech"),
    ):
        names = f"--vad_{name}" if "threshold" in name else f"--vad_{name} --{name}"
        flags.add(names, number, metavar, about + _default(name, VadOptions))


def _add_search(flags: Section) -> None:
    flags.add("--beam_size", or_none(whole), "N", "beams; 1 is greedy" + _default("beam_size"))
    flags.add(
        "--patience",
        or_none(number),
        "X",
        "stop at this many finished sequences a beam" + _default("patience"),
    )
    flags.add(
        "--length_penalty",
        or_none(number),
        "ALPHA",
        "from 0 to 1 (default: rank by mean log-probability)",
    )
    flags.add("--temperature", number, "T", "of the first attempt; above 0 samples (default: 0)")
    flags.add("--best_of", or_none(whole), "N", "samples an attempt" + _default("best_of"))
    flags.add("--seed", whole, "N", "for sampling" + _default("seed"))
    flags.add(
        "--suppress_tokens",
        or_none(str),
        "LIST",
        "token ids never to choose; -1 stands for non-speech symbols (default: -1)",
    )


def _add_fallback(flags: Section) -> None:
    flags.add(
        "--temperature_increment_on_fallback",
        or_none(number),
        "T",
        "added for each retry, up to 1; None never retries (default: %(default)s)",
        default=_TEMPERATURE_STEP,
    )
    for name, about in (
        ("compression_ratio_threshold", "retry text that compresses more than this"),
        ("logprob_threshold", "retry text whose mean log-probability is lower"),
        ("no_speech_threshold", "take such text for silence above this no-speech probability"),
    ):
        flags.add(f"--{name}", or_none(number), "X", about + _default(name))


def _default(name: str, options: type = Options) -> str:
    value = getattr(options, name)
    return "" if value is None else f" (default: {value:g})"


def transcribe_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `transcribe()` that the flags ask for."""
    given = vars(arguments)
    options = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    vad = {f.name: given[f"vad_{f.name}"] for f in fields(VadOptions) if f"vad_{f.name}" in given}
    wanted = given.get("output_format", ())
    return options | {
        "vad_parameters": vad or None,
        "subtitle_timing": not formats.SUBTITLE_FORMATS.isdisjoint(wanted),
        "temperature": _temperatures(
            given.get("temperature", 0.0), arguments.temperature_increment_on_fallback
        ),
    }


def _temperatures(first: float, step: float | None) -> tuple[float, ...]:
    if step and not 0.01 <= step <= 1:
        raise OptionError(
            f"temperature_increment_on_fallback cannot be {step}: give 0.01 to 1, or None"
        )
    if not step or not 0 <= first <= 1:
        return (first,)
    return tuple(round(first + i * step, 6) for i in range(int((1 - first) / step + 1e-6) + 1))
