"""The flags, names and writing of output files, for every subcommand."""

import argparse
import errno
import functools
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from whisper_gpu import formats
from whisper_gpu.errors import OptionError, WhisperError
from whisper_gpu.files import STDIN, Inputs, NamePattern, output_stems, own_stem
from whisper_gpu.formats import Layout
from whisper_gpu.transcript import Transcript
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section, number, or_none, whole

_DRAFTS = ".whisper-gpu-*.part"  # what `write_whole` leaves if it is killed
_DRAFT_LIFE = 1.0  # seconds within which a run that is still alive has renamed its draft


def add_flags(parser: Parser, choices: Sequence[str], default: str) -> Section:
    """Add the output and subtitle flags, and return the section of the former."""

    def read_formats(text: str) -> list[str]:
        names = [name.strip().removeprefix(".") for name in text.lower().split(",")]
        if not set(names) <= {*choices, "all"}:
            wanted = f"all, or any of {','.join(choices)}"
            raise argparse.ArgumentTypeError(f"cannot be {text!r}: give {wanted}")
        names += formats.FORMATS if "all" in names else ()
        return [name for name in choices if name in names]

    output = Section(parser, "output")
    output.add("-o --output_dir", str, "DIR", "where files go (default: here)", default=".")
    about = f"all, or any of {','.join(choices)} with commas between (default: {default})"
    output.add("-f --output_format", read_formats, "FORMATS", about, default=default)

    cues, limit = Section(parser, "subtitles"), or_none(whole)
    cues.add("--max_line_width", limit, "N", f"columns a line (default: {Layout.max_line_width})")
    cues.add("--max_line_count", limit, "N", f"lines a cue (default: {Layout.max_line_count})")
    cues.add("--max_words_per_line", limit, "N", "words a cue (default: no limit)")
    about = f"the longest that a cue stays (default: {Layout.max_cue_duration:g})"
    cues.add("--max_cue_duration", number, "SECONDS", about)
    about = f"the shortest, where the next cue allows (default: {Layout.min_cue_duration:g})"
    cues.add("--min_cue_duration", number, "SECONDS", about)
    cues.switch("--highlight_words", "underline each word as it is spoken")
    return output


def add_beside_input(output: Section) -> None:
    output.switch("--beside_input", "write next to each input, in place of -o")


class Outputs:
    """Where each input's files go. Making one checks all that can be checked before the work."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        console: Console,
        found: Inputs | None = None,
        pattern: NamePattern | None = None,
    ) -> None:
        """Without `found`, the inputs are the command's files, just as they were given."""
        given = vars(arguments)
        self.layout = Layout.parse(
            **{f.name: given[f.name] for f in fields(Layout) if f.name in given}
        )
        self.formats: list[str] = arguments.output_format
        self.folder = Path(arguments.output_dir).expanduser()
        self.is_disk_full = False
        self._console, self._pattern = console, pattern or NamePattern()
        found = found or Inputs.as_given(arguments.files)
        for path, remark in found.notes:
            console.note(remark, path)
        self.inputs = list(found.subfolders)

        self._subfolders = found.subfolders
        if beside := given.get("beside_input"):
            if self.folder != Path():
                raise OptionError("--beside_input and -o both say where files go: give only one")
            self._subfolders = {source: os.path.dirname(source) for source in self.inputs}
        self._stems = output_stems(
            self.inputs, self.folder, self.formats, self._pattern, self._subfolders, found.lists
        )
        self._being_read = {_identity(path) for path in [*self.inputs, *found.lists]} - {None}

        self._folder = functools.cache(self.folder.joinpath)
        self._names_there = functools.cache(self._list_names)
        skip = given.get("skip_existing")
        self.pending = [source for source in self.inputs if not (skip and self._saved(source))]
        self._names_there.cache_clear()
        needed = {self._subfolders[s] for s in self.pending if s == STDIN or os.path.exists(s)}
        for subfolder in sorted(needed if beside else {"", *needed}):
            _check_writable(self._folder(subfolder))
        _remove_drafts([self._folder(subfolder) for subfolder in set(self._subfolders.values())])

    def write(self, source: str, transcript: Transcript) -> bool:
        """Write one input's files, or report why not."""
        stem = self._stems[source]
        name = self._pattern.name(source, stem, transcript.language)
        if stem != own_stem(source):
            self._console.note(f"writing {name}.*, as the usual name is taken or too long", source)
        texts = formats.render(transcript, self.formats, self.layout)
        for path, text in zip(self._paths(source, name), texts.values(), strict=True):
            try:
                if _identity(path) in self._being_read:
                    raise OSError(errno.EEXIST, "it is a link to an input")
                formats.write_whole(path, text)
            except OSError as error:
                self.is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                self._console.error(WhisperError(f"cannot write {path}: {error.strerror}"), source)
                return False
        return True

    def mark_out_of_date(self, source: str) -> None:
        """Date an earlier run's files back to their recording, so that it is not skipped."""
        for path in self._saved(source):
            with suppress(OSError):  # someone else's file
                os.utime(path, ns=(path.stat().st_atime_ns, os.stat(source).st_mtime_ns))

    def _paths(self, source: str, name: str) -> list[Path]:
        folder = self._folder(self._subfolders[source])
        return [folder / f"{name}.{ending}" for ending in self.formats]

    def _saved(self, source: str) -> list[Path]:
        """The input's files under each name that has all of them, newer than the input."""
        if source == STDIN or (recorded := _modified(source)) is None:
            return []
        names = self._pattern.possible_names(source, self._stems[source])
        if len(names) > 1:  # one listing, rather than a hundred look-ups for each input
            names = list(self._names_there(self._subfolders[source]).intersection(names))
        sets = (self._paths(source, name) for name in names)
        whole = (paths for paths in sets if all((_modified(p) or 0) > recorded for p in paths))
        return [path for paths in whole for path in paths]

    def _list_names(self, subfolder: str) -> set[str]:
        return {path.stem for path in self._folder(subfolder).glob(f"*.{self.formats[0]}")}


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None  # 0 on some network drives


def _modified(path: str | Path) -> int | None:
    """Nanoseconds, for a regular file. A pipe's time says nothing about what it will bring."""
    return os.stat(path).st_mtime_ns if os.path.isfile(path) else None


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = "choose another folder with -o"
        raise OptionError(f"cannot write to {folder}: {error.strerror}; {remedy}") from error


def _remove_drafts(folders: Sequence[Path]) -> None:
    """Remove what killed runs left, but not what another run is writing just now."""
    if drafts := [draft for folder in folders for draft in folder.glob(_DRAFTS)]:
        time.sleep(_DRAFT_LIFE)
    for draft in drafts:
        with suppress(OSError):  # renamed by now, or someone else's
            draft.unlink()
