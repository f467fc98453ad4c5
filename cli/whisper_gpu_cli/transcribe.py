"""`whisper-gpu transcribe`, the default subcommand: all the files through one engine."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from whisper_gpu.errors import AudioError, OptionError
from whisper_gpu.formats.terminal import segment_line
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Transcript
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.outputs import Outputs
from whisper_gpu_cli.transcribe_flags import build_parser, transcribe_options

if TYPE_CHECKING:
    from whisper_gpu.api import Model

__all__ = ["build_parser", "run"]


def run(arguments: argparse.Namespace, console: Console) -> int:
    # Whatever can be refused is refused before the seconds that torch and a model take to load.
    options = transcribe_options(arguments)
    task = Options.parse(**options).task
    model_flags.check(arguments)
    outputs = Outputs(arguments, console)
    sources = [source for source in outputs.inputs if _is_there(source, console)]
    if sources:
        with model_flags.load(arguments, console, task) as model, console.start_bar():
            _transcribe_all(model, sources, options, outputs, console, arguments.verbose)
    return console.summarise(len(outputs.inputs))


def _is_there(source: str, console: Console) -> bool:
    if not os.path.exists(source):
        console.error(AudioError("no such file: check the path"), source)
        return False
    return True


def _transcribe_all(
    model: "Model",
    sources: list[str],
    options: dict[str, Any],
    outputs: Outputs,
    console: Console,
    verbose: bool,
) -> None:
    report = _Report(console, len(sources))
    outcomes = model.transcribe_many(
        sources,
        ordered=verbose,  # only printed text needs an order
        on_segment=report.segment if verbose else None,
        on_progress=report.progress,
        **options,
    )
    for outcome in outcomes:
        if isinstance(outcome.error, OptionError):
            raise outcome.error  # the options do not suit the model, so every file would fail
        if outcome.error is not None:
            console.error(outcome.error, outcome.source)
        if outcome.result is not None:
            outputs.write(outcome.source, outcome.result)
            report.describe(outcome.source, outcome.result)
        report.finish(outcome.source)


class _Report:
    """Shows text, notes and progress for files that advance side by side."""

    def __init__(self, console: Console, files: int) -> None:
        self._console, self._files = console, files
        self._finished = 0
        self._shares: dict[str, float] = {}  # how far each running file is, from 0 to 1
        self._printing: str | None = None

    def segment(self, source: str, segment: Segment) -> None:
        if self._files > 1 and source != self._printing:
            self._printing = source
            self._console.text(f"==> {source} <==")
        self._console.text(segment_line(segment))

    def progress(self, source: str, done: float, total: float | None) -> None:
        if self._files == 1:
            self._console.bar.show(done, total)
        elif total:
            self._shares[source] = min(done / total, 1)
            self._show_files()

    def describe(self, source: str, transcript: Transcript) -> None:
        for warning in transcript.warnings:
            self._console.warn(warning, source)
        if not transcript.text.strip():
            self._console.note("no speech found", source)
        elif transcript.language and transcript.language_probability is not None:
            name = LANGUAGES[transcript.language].title()
            self._console.note(f"detected {name} ({transcript.language_probability:.0%})", source)

    def finish(self, source: str) -> None:
        self._finished += 1
        self._shares.pop(source, None)
        self._show_files()

    def _show_files(self) -> None:
        done = self._finished + sum(self._shares.values())
        self._console.bar.show(done, self._files, f"{self._finished} of {self._files} files")
