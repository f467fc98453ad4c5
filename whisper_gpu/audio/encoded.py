"""The bytes of a file, or of a part of one, which several threads can read at once."""

import io
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, BinaryIO, Self

_SEARCH_BYTES = 1 << 20
_BUFFER_BYTES = 1 << 16
_SCAN_BYTES = 1 << 20
LONGEST_MATCH = 64  # bytes


@dataclass(frozen=True)
class EncodedFile:
    name: str  # for messages
    storage: IO[bytes]
    size: int  # bytes
    path: Path | None = None  # of a file that holds these bytes and no others
    start: int = 0  # in the storage
    patches: Mapping[int, bytes] = field(default_factory=dict)  # read instead, at these offsets
    # Once this is set the file seems to end, which stops any decoder wherever it is.
    cancelled: threading.Event = field(default_factory=threading.Event)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size or self.cancelled.is_set():
            return b""
        with self._lock:
            self.storage.seek(self.start + offset)
            data = self.storage.read(min(count, self.size - offset))
        for place, patch in self.patches.items():
            first, stop = max(place, offset), min(place + len(patch), offset + len(data))
            if first < stop:
                mended = patch[first - place : stop - place]
                data = data[: first - offset] + mended + data[stop - offset :]
        return data

    def find(self, pattern: re.Pattern[bytes], start: int) -> int | None:
        while chunk := self.read(start, _SEARCH_BYTES + LONGEST_MATCH):
            if match := pattern.search(chunk):
                return start + match.start()
            start += _SEARCH_BYTES
        return None

    def cut(self, start: int, stop: int) -> Self:
        if (start, stop) == (0, self.size):
            return self
        return replace(self, start=self.start + start, size=stop - start, path=None)

    def patched(self, patches: Mapping[int, bytes]) -> Self:
        return replace(self, patches=patches, path=None) if patches else self

    def open(self) -> BinaryIO:
        """A handle with a position of its own."""
        return io.BufferedReader(_FileCursor(self), _BUFFER_BYTES)

    def open_for_scan(self) -> BinaryIO:
        """The same with a large buffer, since each read from the disk gives up the GIL."""
        return io.BufferedReader(_FileCursor(self), _SCAN_BYTES)


class _FileCursor(io.RawIOBase):
    def __init__(self, file: EncodedFile) -> None:
        self.name = file.name  # its ending is FFmpeg's only clue to formats with no header
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._file.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
