"""What outputs need from a filesystem, and this machine's. The cluster adds remote ones."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

from whisper_gpu.formats.drafts import write_by_draft

T = TypeVar("T")
R = TypeVar("R")

_BUFFER_BYTES = 8192  # stating it saves a system call for each file, to ask if it is a terminal


class Status(NamedTuple):
    size: int | None  # bytes; None for a folder, a pipe or anything else that is no plain file
    modified: int | None  # nanoseconds since 1970; None where a filesystem keeps no dates
    # While a file's stamp stays the same, so does its content. None promises nothing.
    stamp: str | None
    # When it was last written, renamed or copied here: programs can set a date, but not this.
    touched: int | None = None


class Store(Protocol):
    def status(self, path: str, follow_links: bool = True) -> Status | None:
        """None if nothing is there."""

    def size(self, path: str) -> int | None:
        """That of `status`, which is all that is asked of each output in a large archive."""

    def names(self, folder: str) -> set[str]:
        """What a folder holds. A missing one is empty."""

    def open(self, path: str) -> BinaryIO:
        """A file that can seek."""

    def write(self, path: str, data: bytes, like: str | None = None) -> None:
        """The file appears complete or not at all, with the mode of `like` or else its old one."""

    def remove(self, path: str) -> None: ...

    def make_folder(self, folder: str, like: str | None = None) -> None:
        """With its parents, unless it is there. It gets the mode of the folder `like`."""

    def lock(self, folder: str) -> AbstractContextManager[None]:
        """Keep this machine's other runs waiting, where the filesystem can."""

    def map(self, look: Callable[[T], R], items: Iterable[T]) -> Iterable[R]:
        """The built-in `map`, on several threads if each look waits for a network."""


class Disk:
    """pyarrow's local filesystem would not do: it has no modes, and no names outside UTF-8."""

    def status(self, path: str, follow_links: bool = True) -> Status | None:
        try:
            found = os.stat(path, follow_symlinks=follow_links)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(found.st_mode):
            return Status(None, None, None)
        modified, touched = found.st_mtime_ns, found.st_ctime_ns
        return Status(found.st_size, modified, f"{found.st_ino} {modified} {touched}", touched)

    def size(self, path: str) -> int | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return found.st_size if stat.S_ISREG(found.st_mode) else None

    def names(self, folder: str) -> set[str]:
        try:
            return set(os.listdir(folder))
        except OSError:
            return set()

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb", buffering=_BUFFER_BYTES)

    def write(self, path: str, data: bytes, like: str | None = None) -> None:
        write_by_draft(path, data, like)

    def remove(self, path: str) -> None:
        os.remove(path)

    def make_folder(self, folder: str, like: str | None = None) -> None:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
            if like:
                with suppress(OSError):  # a FAT disk has no modes
                    os.chmod(folder, stat.S_IMODE(os.stat(like).st_mode))

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """A lock on the folder itself leaves no file behind, and ends with its process."""
        if sys.platform == "win32":
            yield
            return
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network filesystems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def map(self, look: Callable[[T], R], items: Iterable[T]) -> Iterable[R]:
        return map(look, items)


DISK = Disk()
