"""`whisper-gpu transcribe`, the default subcommand: all the files through one engine."""

import argparse
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO

from whisper_gpu.errors import AudioError, OptionError
from whisper_gpu.files import CHANGED, DISK, STDIN, NamePattern, Recipe, Source, find_inputs
from whisper_gpu.formats.terminal import segment_line
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.options import Options
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.console import Console, shown
from whisper_gpu_cli.option_flags import transcribe_options
from whisper_gpu_cli.outputs import Outputs, read_layout
from whisper_gpu_cli.transcribe_flags import build_parser

if TYPE_CHECKING:
    from whisper_gpu.api import Model, Outcome

__all__ = ["build_parser", "run"]

_Path = str | os.PathLike[str]
_CLIP_BYTES = 6_000_000  # 30 s of WAV, in stereo at 48 kHz


def run(arguments: argparse.Namespace, console: Console) -> int:
    # Whatever can be refused is refused before the seconds that torch and a model take to load.
    keywords = transcribe_options(arguments)
    options = Options.parse(**keywords)
    model_flags.check(arguments)
    model_name = functools.cache(lambda: model_flags.model_name(arguments, options.task))
    names_model = "{model}" in arguments.output_name
    pattern = NamePattern(arguments.output_name, options, model_name() if names_model else "")
    recipe = Recipe.of(
        arguments.model,
        arguments.compute_type,
        options,
        read_layout(arguments),
        is_strict=arguments.strict,
        default_model=model_name,
    )
    found = find_inputs(arguments.files, _holds_audio)
    skip = recipe if vars(arguments).get("skip_existing") else None
    outputs = Outputs(arguments, console, found, pattern, skip)
    for path, cause in found.failures:
        console.error(AudioError(cause), path)
    sources = [source for source in outputs.pending if is_there(source, console)]

    report = _Report(console, len(sources))
    if sources:
        is_clip = len(sources) == 1 and _is_clip(sources[0])
        load = functools.partial(model_flags.load, repeatable=True, is_for_clip=is_clip)
        with (
            _head_start(sources[0], options) as first,
            load(arguments, console, options.task) as model,
            console.start_bar(),
        ):
            try:
                _transcribe_all(
                    model,
                    [first, *sources[1:]],
                    keywords,
                    outputs,
                    recipe,
                    report,
                    arguments.verbose,
                )
            except Exception as error:
                if not report.saved:
                    raise
                console.explain(error)  # the run did start, so it ends with its summary
    return console.summarise(
        len(outputs.inputs) + len(found.failures),
        skipped=len(outputs.inputs) - len(outputs.pending),
        warned=report.warned,
        left=len(sources) - report.finished,
    )


def _head_start(source: str, options: Options) -> AbstractContextManager[_Path]:
    """The first recording is decoded while torch and the model load."""
    from whisper_gpu.audio import HeadStart

    if source == STDIN or options.split_channels or not os.path.isfile(source):
        return nullcontext(source)
    return HeadStart(source, options.audio_track)


def _is_clip(source: str) -> bool:
    """Whether a file says that it fits one window, and is small enough to be believed."""
    from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE, open_audio

    if source == STDIN or not os.path.isfile(source) or os.path.getsize(source) > _CLIP_BYTES:
        return False
    try:
        with open_audio(source) as stream:
            return stream.duration is not None and stream.duration <= N_SAMPLES / SAMPLE_RATE
    except AudioError:  # transcribing it will say why
        return False


def _holds_audio(path: str) -> bool:
    from whisper_gpu.audio import open_audio

    try:
        open_audio(path).close()
    except AudioError:
        return False
    return True


def is_there(source: str, console: Console) -> bool:
    cause = None
    if source != STDIN:
        try:
            os.stat(source)
        except FileNotFoundError:
            cause = "no such file: check the path"
        except OSError as error:
            cause = f"{error.strerror}: check the path"
    elif sys.stdin.isatty():
        cause = "it is a terminal: pipe a recording in, or use whisper-gpu listen"
    if cause:
        console.error(AudioError(cause), source)
    return not cause


def _transcribe_all(
    model: "Model",
    sources: list[_Path],
    keywords: dict[str, Any],
    outputs: Outputs,
    recipe: Recipe,
    report: "_Report",
    verbose: bool,
) -> None:
    at_start: dict[str, Source] = {}  # each recording as it was before the model opened it

    def audio() -> Iterator[_Path | BinaryIO]:
        for source in sources:
            if source == STDIN:
                yield sys.stdin.buffer
            else:
                at_start[_name(source)] = Source(DISK, _name(source))
                yield source

    outcomes = model.transcribe_many(
        audio(),
        ordered=verbose or outputs.is_stdout,  # only printed text needs an order
        on_segment=report.segment if verbose and not outputs.is_stdout else None,
        on_progress=report.progress,
        **keywords,
    )
    for outcome in outcomes:
        if isinstance(outcome.error, OptionError) and not report.saved:
            raise outcome.error  # the options do not suit the model, so every file would fail
        _settle(outcome, at_start.pop(_name(outcome.source), None), outputs, recipe, report)
        report.finish(outcome.source)
        if outputs.is_disk_full:  # the rest of the work would be thrown away
            break


def _settle(
    outcome: "Outcome", heard: Source | None, outputs: Outputs, recipe: Recipe, report: "_Report"
) -> None:
    """Write one recording's files, or give it its one line of failure."""
    source, transcript = _name(outcome.source), outcome.result
    if outcome.error is not None:
        report.console.error(outcome.error, source)
    elif transcript is not None and recipe.is_strict and transcript.warnings:
        cause = "; ".join(transcript.warnings)
        report.console.error(AudioError(f"{cause} (not saved, because of --strict)"), source)
    elif transcript is not None:
        origin = None if outputs.is_stdout else recipe.origin(transcript, heard)
        if outputs.write(source, transcript, origin):
            report.describe(source, transcript)
            if heard and not heard.is_unchanged():
                report.console.note(CHANGED, source)


def _name(audio: object) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else STDIN


class _Report:
    """Shows text, notes and progress for files that advance side by side."""

    def __init__(self, console: Console, files: int) -> None:
        self.console, self._files = console, files
        self.finished = self.saved = self.warned = 0
        self._shares: dict[object, float] = {}  # how far each running file is, from 0 to 1
        self._printing: object = None

    def segment(self, source: object, segment: Segment) -> None:
        if self._files > 1 and source != self._printing:
            self._printing = source
            self.console.text(f"==> {shown(_name(source))} <==")
        self.console.text(segment_line(segment))

    def progress(self, source: object, done: float, total: float | None) -> None:
        if self._files == 1:
            self.console.bar.show(done, total)
        elif total:
            self._shares[source] = min(done / total, 1)
            self._show_files()

    def describe(self, source: str, transcript: Transcript) -> None:
        self.saved += 1
        self.warned += bool(transcript.warnings)
        for note in transcript.notes:
            self.console.note(note, source)
        for warning in transcript.warnings:
            self.console.warn(warning, source)
        if not transcript.text.strip():
            self.console.note("no speech found", source)
        elif transcript.language and transcript.language_probability is not None:
            name = LANGUAGES[transcript.language].title()
            self.console.note(f"detected {name} ({transcript.language_probability:.0%})", source)

    def finish(self, source: object) -> None:
        self.finished += 1
        self._shares.pop(source, None)
        self._show_files()

    def _show_files(self) -> None:
        done = self.finished + sum(self._shares.values())
        self.console.bar.show(done, self._files, f"{self.finished} of {self._files} files")
