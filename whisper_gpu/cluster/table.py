"""The rows in an output folder: successes in `part-*` files, and failures in one beside them.

They have one writer, the driver, so a task that runs twice cannot leave two rows.
"""

import functools
import posixpath
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from whisper_gpu.cluster import rows
from whisper_gpu.cluster.parts import TablePart, read_rows
from whisper_gpu.cluster.storage import Storage, is_remote
from whisper_gpu.errors import OptionError
from whisper_gpu.files import Done, Folder, Inputs, Recipe, Recording, Source, WriteError
from whisper_gpu.files.folder import remove_drafts, writing
from whisper_gpu.files.unrecorded import Claims, may_be_done
from whisper_gpu.formats.drafts import draft_name

_LONGEST_WAIT = 60.0  # seconds between parts, in a long run


class Table:
    def __init__(self, path: str, format: str, storage: Storage, overwrite: bool = False) -> None:
        self._store = store = storage.at(path)
        self._folder, self._format, self._storage = Folder(store, path), format, storage
        self._overwrite = overwrite
        self._failures_file = posixpath.join(path, f"failures.{format}")
        self._has_new_failures = False
        self._waiting: list[pa.Table] = []
        self._outdated: dict[str, list[TablePart]] = {}  # by path: where its old rows are
        self._started = self._saved = time.monotonic()
        with writing(path):  # better now than after the first hour's work
            store.make_folder(path)
            store.write(probe := posixpath.join(path, draft_name()), b"")
            store.remove(probe)
        if is_remote(path):
            storage.remote.files(path)  # one listing, for all that is asked of the folder
        self._failures = {row["path"]: row for row in self._earlier_failures()}

    def survey(self, found: Inputs, recipe: Recipe) -> dict[Recording, Done]:
        """Say whether each recording is done, by the rule of `files.resuming`."""
        remove_drafts([self._folder])
        saved: dict[str, list[tuple[TablePart, Claims]]] = defaultdict(list)  # each path's rows
        for part in TablePart.find(self._folder, self._format):
            for key, claims in part.claims().items():
                saved[key].append((part, claims))
        restamped: set[TablePart] = set()

        def is_done(path: str) -> Done:
            if (key := rows.printable(path)) not in saved:
                return Done.NO
            source, self._outdated[key] = self._storage.source(path), []
            verdict = Done.NO
            for part, claims in saved[key]:
                if verdict or not (verdict := _judge(part, key, claims, source, recipe)):
                    self._outdated[key].append(part)
                elif verdict == Done.BY_RECORD and source.known_digest:
                    part.origins[key] = part.origins[key]._replace(stamp=source.stamp)
                    restamped.add(part)
            if not self._outdated[key]:
                del self._outdated[key]
            return verdict

        paths = list(found.subfolders)
        verdicts = dict(zip(paths, self._storage.slowest(paths).map(is_done, paths), strict=True))
        for part in restamped:
            with suppress(WriteError):  # it would only spare the next run some reading
                part.save_record()
        # A kill can fall between saving a row and removing the one that it replaces.
        self._remove_outdated(rows.printable(path) for path, done in verdicts.items() if done)
        return {Recording(path): done for path, done in verdicts.items()}

    def refusals(self, recordings: Iterable[Recording]) -> dict[str, str]:
        """Why some cannot be done again: each may have one row, and its old one must be kept."""
        may_change = functools.cache(self._may_change)
        return {
            path: f"its row is out of date, but {part.path} was edited or has no record: "
            "give --overwrite, or another folder"
            for path, *_ in recordings
            for part in self._outdated.get(rows.printable(path), ())
            if not may_change(part)
        }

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
        """Take rows of `rows.REPORT`."""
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
            TablePart.create(self._folder, self._format, table := pa.concat_tables(waiting))
            self._remove_outdated(table["path"].to_pylist())
        with writing(self._failures_file):
            if self._has_new_failures and self._failures:
                table = rows.as_table(self._failures.values())
                self._store.write(self._failures_file, rows.encode(table, self._format))
            elif self._has_new_failures:
                self._store.remove(self._failures_file)
        self._has_new_failures, self._saved = False, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.save()

    def _remove_outdated(self, keys: Iterable[str]) -> None:
        by_part: dict[TablePart, set[str]] = defaultdict(set)
        for key in keys:
            for part in self._outdated.pop(key, ()):
                by_part[part].add(key)
        for part, outdated in by_part.items():
            if self._may_change(part):
                part.remove_rows(outdated)

    def _may_change(self, part: TablePart) -> bool:
        return self._overwrite or part.is_untouched()

    def _earlier_failures(self) -> list[rows.Row]:
        if not self._storage.is_file(self._failures_file):
            return []
        with suppress(OptionError):
            earlier = read_rows(self._folder, self._failures_file)
            if all(map(rows.is_failure_row, earlier)):
                return earlier
        if self._overwrite:
            return []
        remedy = "move it away, or give --overwrite"
        raise OptionError(f"{self._failures_file} was edited, or is not whisper-gpu's: {remedy}")


def _judge(part: TablePart, key: str, claims: Claims, source: Source, recipe: Recipe) -> Done:
    """A row names its recording, so it also stands once that has been deleted."""
    if (origin := part.origins.get(key)) is None:
        saved = part.status
        if saved and may_be_done(recipe, source, saved):
            return Done.BY_DATE if claims.agree_with(recipe, source, saved) else Done.NO
        return Done.NO
    is_done = recipe.would_give(origin) and (not source.exists or source.gave(origin))
    return Done.BY_RECORD if is_done else Done.NO
