"""Tells whether a file still holds what it held when a caller named it."""

import os
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from whisper_gpu.audio.encoded import EncodedFile

CHANGED = "it changed while it was being read; try again once nothing writes to it"

# A date can be put back, and two writes within milliseconds get the same one. So some bytes are
# compared too: one probe for each megabyte, up to a number that is nothing beside decoding.
_PROBE_BYTES = 4096
_BYTES_A_PROBE = 1 << 20
_MIN_PROBES, _MAX_PROBES = 2, 16
_SETTLED = 2 * 10**9  # nanoseconds after a change, by when another would get a later time


@dataclass(frozen=True)
class Version:
    size: int  # bytes
    modified: int  # nanoseconds
    checksum: int  # of the probes
    # The time of its last change, which no program can set. None if that was only just now.
    touched: int | None = field(compare=False)

    @classmethod
    def of(cls, file: EncodedFile) -> Self:
        now = os.fstat(file.storage.fileno())
        touched = now.st_ctime_ns if time.time_ns() - now.st_ctime_ns > _SETTLED else None
        return cls(file.size, now.st_mtime_ns, _checksum(file), touched)

    def is_untouched(self, file: EncodedFile) -> bool:
        """A quick check that spares the probes, each of which waits for the GIL."""
        now = os.fstat(file.storage.fileno())
        stamp = now.st_size, now.st_mtime_ns, now.st_ctime_ns
        return stamp == (self.size, self.modified, self.touched)

    def is_held_by(self, file: EncodedFile) -> bool:
        """A file that has only grown still holds it, as while a recorder writes on."""
        now = os.fstat(file.storage.fileno())
        is_alike = (now.st_size, now.st_mtime_ns) == (self.size, self.modified)
        return (is_alike or now.st_size > self.size) and _checksum(file) == self.checksum


@dataclass(frozen=True)
class VersionedPath:
    """A file as it was at one moment. It is not kept open, since thousands may wait their turn."""

    name: str  # for messages
    path: Path  # absolute
    version: Version
    given: str | os.PathLike[str] = field(compare=False)  # as the caller named it


def _checksum(file: EncodedFile) -> int:
    count = min(max(file.size // _BYTES_A_PROBE, _MIN_PROBES), _MAX_PROBES)
    # None is at the start, where a recorder that writes on also updates its header.
    ends = (file.size * (index + 1) // count for index in range(count))
    return zlib.crc32(b"".join(file.read(max(end - _PROBE_BYTES, 0), _PROBE_BYTES) for end in ends))
