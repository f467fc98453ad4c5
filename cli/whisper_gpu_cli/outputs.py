"""The flags, names and writing of output files, for every subcommand."""

import argparse
import errno
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from whisper_gpu import formats
from whisper_gpu.arguments import declared
from whisper_gpu.errors import OptionError
from whisper_gpu.files import (
    DISK,
    STDIN,
    Done,
    Inputs,
    NamePattern,
    Origin,
    Plan,
    Recipe,
    Recording,
    Source,
    WriteError,
    output_stems,
    own_stem,
)
from whisper_gpu.formats import Layout
from whisper_gpu.formats.documents import check_docx
from whisper_gpu.transcript import Transcript
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.option_flags import add_declared, named_files
from whisper_gpu_cli.parsing import Parser, Section

STDOUT = "-"
_JOINABLE = ("txt", "json")  # several transcripts of these can follow one another on stdout


def add_flags(parser: Parser, choices: Sequence[str], default: str) -> Section:
    """Add the output and subtitle flags, and return the section of the former.

    Without a `default`, the command chooses the formats by its input.
    """

    def read_formats(text: str) -> list[str]:
        names = [name.strip().removeprefix(".") for name in text.lower().split(",")]
        if not set(names) <= {*choices, "all"}:
            wanted = f"all, or any of {','.join(choices)}"
            raise argparse.ArgumentTypeError(f"cannot be {text!r}: give {wanted}")
        names += formats.FORMATS if "all" in names else ()
        return [name for name in choices if name in names]

    class ChooseFolder(argparse.Action):
        """Stdout takes one format, so it cuts the default ones down to the first."""

        def __call__(self, parser: object, given: Any, folder: Any, flag: object = None) -> None:
            given.output_dir = folder
            if folder == STDOUT and default and given.output_format == default:
                given.output_format = read_formats(default)[:1]

    output = Section(parser, "output")
    about = "where files go, or - for stdout (default: here)"
    output.add("-o --output_dir", str, "DIR", about, default=".", action=ChooseFolder)
    usual = default or "by the input"
    about = f"all, or any of {','.join(choices)} with commas between (default: {usual})"
    output.add("-f --output_format", read_formats, "FORMATS", about, default=default or None)
    output.switch("--overwrite", "also replace files that were edited, or are not whisper-gpu's")
    add_declared(parser, Layout)
    return output


def add_beside_input(output: Section) -> None:
    output.switch("--beside_input", "write next to each input, in place of -o")


def read_layout(arguments: argparse.Namespace) -> Layout:
    """It also refuses a format that could not be written, before any work is spent on it."""
    given = vars(arguments)
    if "docx" in arguments.output_format:
        check_docx()
    return Layout.parse(**{name: given[name] for name in declared(Layout) if name in given})


def note_unrecorded(verdicts: Sequence[Done], console: Console) -> None:
    if count := verdicts.count(Done.BY_DATE):
        console.note(
            f"skipping {count} by name and date alone, as no record says where their outputs "
            "came from"
        )


class Outputs:
    """Where each input's files go. Making one checks all that can be checked before the work."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        console: Console,
        found: Inputs,
        pattern: NamePattern | None = None,
        skip: Recipe | None = None,
    ) -> None:
        """With `skip`, the inputs whose files that recipe has made are not `pending`."""
        given = vars(arguments)
        self.plan = plan = Plan(
            str(Path(arguments.output_dir).expanduser()),
            arguments.output_format,
            read_layout(arguments),
            pattern or NamePattern(),
            given.get("overwrite", False),
        )
        self.is_stdout = arguments.output_dir == STDOUT
        self.is_disk_full = False
        self._console = console
        self._said: set[tuple[str, str]] = set()
        for path, remark in found.notes:
            console.note(remark, path)
        self.inputs = self.pending = list(found.subfolders)

        subfolders = found.subfolders
        if beside := given.get("beside_input"):
            if plan.folder != ".":
                raise OptionError("--beside_input and -o both say where files go: give only one")
            subfolders = {source: os.path.dirname(source) for source in self.inputs}
        if self.is_stdout:
            self._check_stdout(skip)
            return
        also_read = [*found.also_read, *named_files(arguments)]
        stems = output_stems(
            self.inputs, plan.folder, plan.endings, plan.pattern, subfolders, also_read
        )
        self._recordings = {s: Recording(s, subfolders[s], stems[s]) for s in self.inputs}

        if skip:
            is_done = plan.judge(DISK, skip, functools.partial(Source, DISK))
            verdicts = [
                Done.NO if s == STDIN else is_done(self._recordings[s]) for s in self.inputs
            ]
            self.pending = [s for s, done in zip(self.inputs, verdicts, strict=True) if not done]
            note_unrecorded(verdicts, console)
        needed = {subfolders[s] for s in self.pending if s == STDIN or os.path.exists(s)}
        for subfolder in sorted(needed if beside or not self.pending else {"", *needed}):
            _check_writable(Path(plan.folder, subfolder))
        plan.tidy(DISK, list(self._recordings.values()))

    def write(
        self,
        source: str,
        transcript: Transcript,
        origin: Origin | None,
        language: str | None = None,
    ) -> bool:
        """Write one input's files, or report why not. `language` is for their name."""
        note = functools.partial(self._console.note, file=source)
        try:
            self.save(source, transcript, origin, language, note)
        except Exception as error:  # whatever is wrong with one transcript must not end the others
            is_full = isinstance(error, WriteError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            self.is_disk_full = is_full
            self._console.error(error, source)
            return False
        return True

    def save(
        self,
        source: str,
        transcript: Transcript,
        origin: Origin | None,
        language: str | None,
        on_remark: Callable[[str], object] | None = None,
    ) -> None:
        plan = self.plan
        if self.is_stdout:
            files = formats.encode(
                transcript, plan.endings, plan.layout, own_stem(source), on_remark
            )
            self._console.document(*files.values())
            return
        recording = self._recordings[source]
        name = plan.name(recording, language or transcript.language)
        remarks = plan.write(DISK, recording.subfolder, name, transcript, origin, on_remark)
        if recording.stem != own_stem(source):
            remarks.insert(0, f"writing {name}.*, as the usual name is taken or too long")
        for remark in remarks:
            if (source, remark) not in self._said:  # `listen` saves many times
                self._said.add((source, remark))
                self._console.note(remark, source)

    def _check_stdout(self, skip: Recipe | None) -> None:
        first, *others = self.plan.endings
        if others:
            raise OptionError("-o - writes one format to stdout: choose it with -f")
        if skip:
            raise OptionError("--skip_existing needs files to look at: give -o a folder")
        if len(self.inputs) > 1 and first not in _JOINABLE:
            raise OptionError(f"stdout can take only one {first} file: give -o a folder")


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = "choose another folder with -o"
        raise OptionError(f"cannot write to {folder}: {error.strerror}; {remedy}") from error
