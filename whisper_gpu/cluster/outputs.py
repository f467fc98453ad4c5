"""What the output folder holds, which is the only record of what is done.

Workers write the usual files, whose names do not depend on who writes them or how often. Rows have
one writer, the driver, so a task that runs twice cannot leave two.
"""

import fnmatch
import os
import posixpath
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from whisper_gpu import formats
from whisper_gpu.cluster import rows
from whisper_gpu.cluster.storage import DRAFTS, Storage, draft_in, is_remote
from whisper_gpu.errors import OptionError, WhisperError
from whisper_gpu.files import Inputs, NamePattern, output_stems
from whisper_gpu.transcript import Transcript

_LONGEST_WAIT = 60.0  # seconds between parts, in a long run


class Recording(NamedTuple):
    path: str
    subfolder: str = ""  # this and the stem name its usual files
    stem: str = ""


@dataclass(frozen=True)
class UsualFiles:
    """txt, srt and the rest, named as the plain command names them."""

    folder: str
    endings: list[str]
    layout: formats.Layout
    pattern: NamePattern

    def missing(self, found: Inputs, storage: Storage) -> list[Recording]:
        # Names are chosen among local paths, so a URL stands as a path below the root.
        local = {path: "/" + path if is_remote(path) else path for path in found.subfolders}
        subfolders = {local[path]: subfolder for path, subfolder in found.subfolders.items()}
        folder = posixpath.join("/", self.folder)
        stems = output_stems(
            list(subfolders), folder, self.endings, self.pattern, subfolders, found.lists
        )
        there = set(_sweep(storage, self.folder, {"", *subfolders.values()}))

        def is_done(recording: Recording) -> bool:
            names = self.pattern.possible_names(recording.path, recording.stem)
            return any(there.issuperset(self._paths(recording, name)) for name in names)

        every = (Recording(path, subfolders[name], stems[name]) for path, name in local.items())
        return [recording for recording in every if not is_done(recording)]

    def write(self, recording: Recording, transcript: Transcript, storage: Storage) -> None:
        name = self.pattern.name(recording.path, recording.stem, transcript.language)
        texts = formats.render(transcript, self.endings, self.layout)
        for path, text in zip(self._paths(recording, name), texts.values(), strict=True):
            data = rows.printable(text).encode()
            _write(storage, posixpath.join(self.folder, path), data)

    def _paths(self, recording: Recording, name: str) -> list[str]:
        return [posixpath.join(recording.subfolder, f"{name}.{end}") for end in self.endings]


class Rows:
    """Successes in `part-*` files, which never change, and failures in one file beside them."""

    def __init__(self, folder: str, format: str, storage: Storage) -> None:
        self._folder, self._format, self._storage = folder, format, storage
        self._failures_file = posixpath.join(folder, f"failures.{format}")
        self._failures: dict[str, rows.Row] = {}
        self._has_new_failures = False
        self._waiting: list[pa.Table] = []
        self._started = self._saved = time.monotonic()
        probe = draft_in(folder)
        _write(storage, probe, b"")  # better now than after the first hour's work
        storage.remove(probe)
        if storage.is_file(self._failures_file):
            earlier = self._read(self._failures_file, ["path", "error"])
            self._failures = {row["path"]: row for row in earlier}

    def missing(self, found: Inputs) -> list[Recording]:
        part = re.compile(rf"part-\d+-[0-9a-f]+\.{self._format}")
        done: set[str] = set()
        for name in filter(part.fullmatch, _sweep(self._storage, self._folder, {""})):
            saved = self._read(posixpath.join(self._folder, name), ["path"])
            done.update(row["path"] for row in saved)
        return [Recording(path) for path in found.subfolders if rows.printable(path) not in done]

    def forget_failures(self, paths: Iterable[str], searched: Iterable[str]) -> None:
        """Call this before trying them again, so that none ever has two rows.

        Searching a folder again also settles what is no file in it: subfolders and broken links.
        """
        n_before = len(self._failures)
        for path in paths:
            self._failures.pop(rows.printable(path), None)
        within = tuple(posixpath.join(rows.printable(folder), "") for folder in searched)
        for path in list(self._failures):
            if f"{path}/".startswith(within) and not self._storage.is_file(path):
                del self._failures[path]
        self._has_new_failures |= len(self._failures) < n_before
        self.save()

    def add(self, table: pa.Table) -> None:
        failed = pc.is_valid(table["error"])
        for row in table.filter(failed).to_pylist():
            self._failures[row["path"]] = row
            self._has_new_failures = True
        if (good := table.filter(pc.invert(failed))).num_rows:
            self._waiting.append(good)
        # Parts grow with the run, and a killed driver loses a tenth of its work at most.
        now = time.monotonic()
        if now - self._saved > min((now - self._started) / 10, _LONGEST_WAIT):
            self.save()

    def save(self) -> None:
        waiting, self._waiting = self._waiting, []  # an interrupt must not save them twice
        if waiting:
            name = f"part-{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"
            part = posixpath.join(self._folder, f"{name}.{self._format}")
            _write(self._storage, part, rows.encode(pa.concat_tables(waiting), self._format))
        if self._has_new_failures and self._failures:
            table = rows.as_table(self._failures.values())
            _write(self._storage, self._failures_file, rows.encode(table, self._format))
        elif self._has_new_failures:
            self._storage.remove(self._failures_file)
        self._has_new_failures, self._saved = False, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.save()

    def _read(self, location: str, columns: list[str]) -> list[rows.Row]:
        try:
            with self._storage.open(location) as file:
                return rows.read_columns(file, self._format, columns)
        except (ValueError, KeyError, TypeError) as error:
            remedy = "remove it, and its recordings will be done again"
            raise OptionError(f"{location} is damaged, or not a result: {remedy}") from error


def _sweep(storage: Storage, folder: str, subfolders: set[str]) -> list[str]:
    """List a folder, and remove the drafts that killed runs left in these subfolders."""
    paths = storage.files(folder)
    for path in paths:
        subfolder, name = posixpath.split(path)
        if subfolder in subfolders and fnmatch.fnmatch(name, DRAFTS):
            storage.remove(posixpath.join(folder, path))
    return paths


def _write(storage: Storage, location: str, data: bytes) -> None:
    try:
        storage.write(location, data)
    except OSError as error:
        raise WhisperError(f"cannot write {location}: {error.strerror or error}") from error
