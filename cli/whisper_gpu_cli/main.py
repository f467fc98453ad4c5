"""Picks the subcommand, and turns its failures into one line and an exit status."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from whisper_gpu_cli import interrupts
from whisper_gpu_cli.console import COULD_NOT_START, INTERRUPTED, Console

# Each is a module with `build_parser` and `run`, imported only when chosen.
_COMMANDS = ("transcribe", "align", "convert", "doctor", "download", "serve", "listen", "cluster")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed, as by `>&-`: a file would take its descriptor
            setattr(sys, stream, open(os.devnull, "r+"))  # noqa: SIM115
    with Console() as console:
        try:
            return _run(words, console, owns_process=argv is None)
        except KeyboardInterrupt:
            console.note(interrupts.MESSAGE)
            return INTERRUPTED
        except Exception as error:
            console.error(error)
            return COULD_NOT_START


def _run(words: list[str], console: Console, owns_process: bool) -> int:
    first = words[0] if words else ""
    name = words.pop(0) if first in _COMMANDS else "transcribe"
    if owns_process and name in (
        "transcribe",
        "align",
    ):  # for the others, Ctrl-C may mean "finish up"
        interrupts.exit_promptly_on_interrupt(console)
    command = import_module(f"whisper_gpu_cli.{name}")
    arguments = command.build_parser().read(words)
    console.debug = arguments.debug
    status: int = command.run(arguments, console)
    return status
