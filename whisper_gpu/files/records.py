"""What was written under each name in a folder, kept in a hidden folder within it.

The record of `talk.txt`, `talk.srt` and the rest is `.whisper-gpu/talk.rec`. It holds no path, so
it stays true when the folder is moved or copied.
"""

import json
from typing import NamedTuple

import msgspec

from whisper_gpu.files.origins import Origin

RECORDS = ".whisper-gpu"
ENDING = ".rec"  # not .json, which programs that search for transcripts would find
_VERSION = 1
_MOST_REMEMBERED = 8  # entries from other recordings


class Written(NamedTuple):
    """One file, as it was written."""

    place: int  # 0 under its usual name, and N under the Nth spare one
    size: int
    digest: str


class Entry(NamedTuple):
    """Files that were written together."""

    origin: Origin | None  # None if they were converted from a JSON that has no record
    files: dict[str, Written]  # by ending
    is_finished: bool  # False from before the first is written until after the last

    @property
    def recording(self) -> str | None:
        """Its digest, if that is known."""
        return self.origin.digest if self.origin else None


Record = list[Entry]  # the newest first
UNREADABLE: Record = [Entry(None, {}, is_finished=False)]  # vouches for nothing


def encode(record: Record) -> bytes:
    entries = [
        {"origin": origin and origin._asdict(), "files": files, "is_finished": is_finished}
        for origin, files, is_finished in record
    ]
    return json.dumps({"version": _VERSION, "entries": entries}).encode()


class _SavedEntry(msgspec.Struct):
    origin: dict[str, str | int | bool | None] | None
    files: dict[str, Written]
    is_finished: bool


class _Saved(msgspec.Struct):
    version: int
    entries: list[_SavedEntry]


_DECODER = msgspec.json.Decoder(_Saved)


def decode(data: bytes) -> Record:
    try:
        saved = _DECODER.decode(data)
        return list(map(_entry, saved.entries)) if saved.version == _VERSION else UNREADABLE
    except (msgspec.DecodeError, ValueError, TypeError):  # the last for an origin of other fields
        return UNREADABLE


def _entry(saved: _SavedEntry) -> Entry:
    origin = Origin(**saved.origin) if saved.origin else None  # type: ignore[arg-type]
    return Entry(origin, saved.files, saved.is_finished)


def newest(record: Record, ending: str) -> Entry | None:
    for entry in record:
        if ending in entry.files:
            return entry
    return None


def replaceable(record: Record, ending: str) -> list[Written]:
    """What was last written with this ending, and what killed runs may have written since."""
    files = []
    for entry in record:
        if ending in entry.files:
            files.append(entry.files[ending])
            if entry.is_finished:
                break
    return files


def superseded(record: Record, by: Entry) -> Record:
    """The record with a finished entry, in place of what it said of the same files.

    Files from other recordings are remembered for a while, since they may have been renamed.
    """
    entries, n_remembered = [by], 0
    for entry in record:
        if entry.is_finished and entry.recording not in (None, by.recording):
            n_remembered += 1
            if n_remembered <= _MOST_REMEMBERED:
                entries.append(entry)
                continue
        if files := {e: file for e, file in entry.files.items() if e not in by.files}:
            entries.append(entry._replace(files=files))
    return entries
