"""The flags, names and writing of output files, for every subcommand."""

import argparse
import os
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import count
from pathlib import Path

from whisper_gpu import formats
from whisper_gpu.errors import OptionError, WhisperError
from whisper_gpu.formats import Layout
from whisper_gpu.results import Transcript
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section, number, or_none, whole


def add_flags(parser: Parser, choices: Sequence[str], default: str) -> Section:
    """Add the output and subtitle flags, and return the section of the former."""

    def read_formats(text: str) -> list[str]:
        names = [name.strip().removeprefix(".") for name in text.lower().split(",")]
        if not set(names) <= {*choices, "all"}:
            wanted = f"all, or any of {','.join(choices)}"
            raise argparse.ArgumentTypeError(f"cannot be {text!r}: give {wanted}")
        return [name for name in choices if name in names or "all" in names]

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


class Outputs:
    """Where each input's files go. Making one checks all that can be checked before the work."""

    def __init__(self, arguments: argparse.Namespace, console: Console) -> None:
        given = vars(arguments)
        self.layout = Layout.parse(
            **{f.name: given[f.name] for f in fields(Layout) if f.name in given}
        )
        self.formats: list[str] = arguments.output_format
        self.folder = Path(arguments.output_dir).expanduser()
        self.inputs = _without_repeats(arguments.files, console)
        self._stems = output_stems(self.inputs, self.folder, self.formats)
        self._console = console
        _check_writable(self.folder)

    def write(self, source: str, transcript: Transcript) -> None:
        """Write one input's files, or report why not."""
        stem = self._stems[source]
        if stem != Path(source).stem:
            self._console.note(f"writing {stem}.*, as another input has the same name", source)
        for name, text in formats.render(transcript, self.formats, self.layout).items():
            path = self.folder / f"{stem}.{name}"
            try:
                formats.write_whole(path, text)
            except OSError as error:
                self._console.error(WhisperError(f"cannot write {path}: {error.strerror}"), source)
                return


def _without_repeats(files: Sequence[str], console: Console) -> list[str]:
    first_spelling: dict[str, str] = {}
    for file in files:
        if (path := os.path.abspath(file)) in first_spelling:
            console.note("given twice, and done once", file)
        first_spelling.setdefault(path, file)
    return list(first_spelling.values())


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = "choose another folder with -o"
        raise OptionError(f"cannot write to {folder}: {error.strerror}; {remedy}") from error


def output_stems(inputs: Sequence[str], folder: Path, endings: Sequence[str]) -> dict[str, str]:
    """The shortest stem for each input that makes no output replace another, or an input."""
    here = Path(os.path.realpath(folder))
    neighbours = (Path(os.path.realpath(file)) for file in inputs)
    taken = {_folded(path.name) for path in neighbours if path.parent == here}
    candidates = {file: _candidate_stems(file, index) for index, file in enumerate(inputs, 1)}
    stems: dict[str, str] = {}
    clashing = list(inputs)
    while clashing:
        stems |= {file: next(candidates[file]) for file in clashing}
        uses = Counter(map(_folded, stems.values()))
        clashing = [
            file
            for file, stem in stems.items()
            if uses[_folded(stem)] > 1 or any(_folded(f"{stem}.{end}") in taken for end in endings)
        ]
    return stems


def _candidate_stems(file: str, index: int) -> Iterator[str]:
    """For talks/a.mp3: a, a.mp3, talks_a.mp3 and so on up the folders, then numbered."""
    parts = Path(os.path.abspath(file)).parts[1:]
    yield Path(file).stem
    yield from ("_".join(parts[-depth:]) for depth in range(1, len(parts) + 1))
    yield from (f"{Path(file).name}.{serial}" for serial in count(index))


def _folded(name: str) -> str:
    """The same for names that a file system of macOS or Windows would not tell apart."""
    return unicodedata.normalize("NFC", name).casefold()
