"""One file of a table's rows, and the record of where each row came from."""

import hashlib
import json
import os
import posixpath
import re
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Self

import pyarrow as pa

from whisper_gpu.cluster import rows
from whisper_gpu.errors import OptionError
from whisper_gpu.files import Folder, Origin
from whisper_gpu.files.folder import writing
from whisper_gpu.files.origins import digest_of
from whisper_gpu.files.store import Status
from whisper_gpu.files.unrecorded import Claims

_VERSION = 1


class TablePart:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._store, self._format = folder, folder.store, name.rpartition(".")[2]
        self.path = posixpath.join(folder.path, name)
        self._record = posixpath.join(folder.records, f"{name}.rows")
        self.origins: dict[str, Origin] = {}  # by a row's path; empty if there is no record
        self._digests: list[str] = []  # of the file as it was written

    @classmethod
    def find(cls, folder: Folder, format: str) -> list[Self]:
        """The parts in a folder, the newest first."""
        is_part = re.compile(rf"part-\d+-[0-9a-f]+\.{format}").fullmatch
        names = sorted(filter(is_part, folder.store.names(folder.path)), reverse=True)
        return [cls(folder, name)._with_record() for name in names]

    @classmethod
    def create(cls, folder: Folder, format: str, table: pa.Table) -> None:
        """From the rows of `rows.REPORT`."""
        now = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        part = cls(folder, f"part-{now}-{os.urandom(4).hex()}.{format}")
        for row in table.select(["path", "origin"]).to_pylist():
            part.origins[row["path"]] = Origin(*json.loads(row["origin"]))
        part._write(rows.encode(table.drop_columns(["origin", "remarks"]), format))

    def claims(self) -> dict[str, Claims]:
        """What each row says of itself, by its path."""
        columns = ["path", "language", "duration", "model", "warnings"]
        return {
            row["path"]: Claims(
                row["language"], row["duration"], row["model"], bool(row["warnings"])
            )
            for row in read_rows(self._folder, self.path, columns)
        }

    @cached_property
    def status(self) -> Status | None:
        return self._store.status(self.path)

    def is_untouched(self) -> bool:
        return bool(self._digests) and digest_of(self._store, self.path) in self._digests

    def remove_rows(self, paths: Collection[str]) -> None:
        with self._store.open(self.path) as file:
            data = rows.without(file.read(), self._format, paths)
        if data:
            self._write(data)
            return
        with writing(self.path):
            self._store.remove(self.path)
            if self._digests:
                self._store.remove(self._record)

    def save_record(self) -> None:
        origins = {path: origin._asdict() for path, origin in self.origins.items()}
        saved = {"version": _VERSION, "digests": self._digests, "origins": origins}
        with writing(self._record):
            self._store.make_folder(self._folder.records, like=self._folder.path)
            self._store.write(self._record, json.dumps(saved).encode())

    def _write(self, data: bytes) -> None:
        """The record comes first, and keeps the older digest, in case a kill comes between."""
        if not self._digests or self.is_untouched():  # what a user edited stays theirs
            self._digests.append(hashlib.sha256(data).hexdigest())
        if self.origins:
            self.save_record()
        with writing(self.path):
            self._store.write(self.path, data)

    def _with_record(self) -> Self:
        with (
            suppress(FileNotFoundError, ValueError, LookupError, TypeError, AttributeError),
            self._store.open(self._record) as file,
        ):
            saved = json.loads(file.read())
            if saved["version"] == _VERSION:
                self.origins = {path: Origin(**each) for path, each in saved["origins"].items()}
                self._digests = saved["digests"]
        return self


def read_rows(folder: Folder, path: str, columns: list[str] | None = None) -> list[rows.Row]:
    try:
        with folder.store.open(path) as file:
            return rows.read_columns(file, path.rpartition(".")[2], columns)
    except (ValueError, KeyError, TypeError) as error:
        remedy = "move it away, and its recordings will be done again"
        raise OptionError(f"{path} is damaged, or not a result: {remedy}") from error
