"""The flags that stand for the options of `transcribe()`, for every subcommand that takes them."""

import argparse
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from whisper_gpu import formats
from whisper_gpu.arguments import SWITCH, Kind, declared
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, VadOptions, asking_for_speakers
from whisper_gpu_cli.parsing import Parser, Section, number, or_none

_TEMPERATURE_STEP = 0.2


def add_flags(parser: Parser) -> None:
    sections: dict[str, Section] = {}
    add_declared(parser, Options, sections)
    add_declared(parser, VadOptions, sections, _vad_flags)
    sections["retrying a window"].add(
        "--temperature_increment_on_fallback",
        or_none(number),
        "T",
        "added for each retry, up to 1; None never retries (default: %(default)s)",
        default=_TEMPERATURE_STEP,
    )


def add_declared(
    parser: Parser,
    options: type,
    sections: dict[str, Section] | None = None,
    flags: Callable[[str], str] = "--{}".format,
) -> None:
    """Add a flag for each field of a dataclass of options, in the section that the field names."""
    sections = {} if sections is None else sections
    for name, option in declared(options).items():
        if option.section is None:
            continue
        if option.section not in sections:
            sections[option.section] = Section(parser, option.section)
        section, kind, default = sections[option.section], option.kind, getattr(options, name)
        if kind is SWITCH:
            section.switch(flags(name), option.help)
        elif option.item_flag:
            flag, read = f"--{option.item_flag}", _reader(kind)
            section.add(flag, read, kind.metavar, option.help, dest=name, action="append")
        elif "FILE" in kind.metavar:
            section.add(flags(name), _with_text(kind), kind.metavar, option.help, action=_NoteFile)
        else:
            shown = f" (default: {default:g})" if isinstance(default, int | float) else ""
            section.add(flags(name), _reader(kind), kind.metavar, option.help + shown)


def _vad_flags(name: str) -> str:
    """A bare --threshold would not say which is meant."""
    return f"--vad_{name}" if "threshold" in name else f"--vad_{name} --{name}"


def _reader(kind: Kind) -> Callable[[str], Any]:
    """Turns a flag's text into the argument that a Python caller would give."""

    def read(text: str) -> Any:
        try:
            return None if text.lower() == "none" and not kind.keeps_text else kind.from_text(text)
        except OptionError as error:  # it is also a ValueError, but says more
            raise argparse.ArgumentTypeError(str(error)) from None
        except ValueError:
            raise argparse.ArgumentTypeError(f"cannot be {text!r}: give {kind.wanted}") from None

    return read


def _with_text(kind: Kind) -> Callable[[str], tuple[Any, str]]:
    return lambda text: (_reader(kind)(text), text)


class _NoteFile(argparse.Action):
    """The option gets what a file holds, so its path is kept apart, for `named_files`."""

    def __call__(self, parser: object, given: Any, read: Any, flag: object = None) -> None:
        value, text = read
        setattr(given, self.dest, value)
        given.option_files = [*vars(given).get("option_files", ()), text]


def transcribe_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `transcribe()` that the flags ask for."""
    given = vars(arguments)
    options = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    vad = {f.name: given[f"vad_{f.name}"] for f in fields(VadOptions) if f"vad_{f.name}" in given}
    wanted = given.get("output_format", ())
    if "rttm" in wanted and not asking_for_speakers(options):
        raise OptionError("rttm says who spoke when: add --diarize")
    needs_words = any(formats.SUBTITLE_FORMATS.intersection(wanted)) or given.get(
        "mark_doubtful", False
    )
    return options | {
        "vad_parameters": vad or None,
        "subtitle_timing": needs_words,
        "temperature": _temperatures(
            given.get("temperature") or 0.0, arguments.temperature_increment_on_fallback
        ),
    }


def named_files(arguments: argparse.Namespace) -> list[str]:
    """The files that options are read from, which no output may replace."""
    paths = map(os.path.expanduser, vars(arguments).get("option_files", ()))
    return list(filter(os.path.isfile, paths))


def _temperatures(first: float, step: float | None) -> tuple[float, ...]:
    if step and not 0.01 <= step <= 1:
        raise OptionError(
            f"temperature_increment_on_fallback cannot be {step}: give 0.01 to 1, or None"
        )
    if not step or not 0 <= first <= 1:
        return (first,)
    return tuple(round(first + i * step, 6) for i in range(int((1 - first) / step + 1e-6) + 1))
