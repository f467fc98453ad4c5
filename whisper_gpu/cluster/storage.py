"""Files by path or URL: on this machine, or on any filesystem that pyarrow or fsspec opens."""

import functools
import hashlib
import io
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, BinaryIO, TypeVar, cast

import fsspec
from pyarrow import fs

from whisper_gpu.files import DISK, Source
from whisper_gpu.files.store import Status, Store
from whisper_gpu.formats.drafts import draft_name

T = TypeVar("T")
R = TypeVar("R")
StorageOptions = Mapping[str, Mapping[str, Any]]  # by scheme, the arguments of its filesystem

_ARROW = {
    "s3": "S3FileSystem",
    "gs": "GcsFileSystem",
    "gcs": "GcsFileSystem",
    "abfs": "AzureFileSystem",
    "abfss": "AzureFileSystem",
    "hdfs": "HadoopFileSystem",
}
_WHOLE_WRITES = ("s3://", "gs://", "gcs://")  # an object appears only once it is complete
_REQUESTS_AT_ONCE = 32


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: str) -> str:
    """A spelling that means the same in every process. URLs are taken as they are, not unquoted."""
    location = location.removeprefix("file://")
    return location if is_remote(location) else os.path.abspath(os.path.expanduser(location))


class Storage:
    """Local paths go to the plain command's store, and URLs to a remote one."""

    def __init__(self, options: StorageOptions | None = None) -> None:
        self.remote = Remote(options or {})

    def at(self, location: str) -> Store:
        return self.remote if is_remote(location) else DISK

    def slowest(self, locations: Iterable[str]) -> Store:
        """The store whose `map` suits work on all of these."""
        return self.remote if any(map(is_remote, locations)) else DISK

    def source(self, location: str) -> Source:
        return Source(self.at(location), location)

    def audio(self, location: str) -> str | BinaryIO:
        """What to give the model. Nothing is fetched until it reads."""
        location = absolute(location)
        return cast(BinaryIO, Download(self.remote, location)) if is_remote(location) else location

    def open(self, location: str) -> BinaryIO:
        return self.at(location).open(location)

    def is_file(self, location: str) -> bool:
        if is_remote(location):
            return self.remote.info(location).is_file
        return os.path.exists(location) and not os.path.isdir(location)


class Remote:
    """A `Store` of URLs."""

    def __init__(self, options: StorageOptions) -> None:
        self._options = dict(options)
        self._connections: dict[str, tuple[fs.FileSystem, str]] = {}
        self._listed: dict[str, dict[str, Status]] = {}  # by folder and name

    def files(self, folder: str) -> list[str]:
        """The paths of all the files within a folder, relative to it. A missing one is empty.

        `names` and `status` then answer from this listing, which spares a request for each file.
        """
        filesystem, root = self._locate(folder := folder.rstrip("/"))
        selector = fs.FileSelector(root := root.rstrip("/"), allow_not_found=True, recursive=True)
        self._listed.setdefault(folder, {})
        paths = []
        for entry in filesystem.get_file_info(selector):
            if entry.is_file:
                paths.append(path := entry.path.removeprefix(root).lstrip("/"))
                place, name = posixpath.split(url := f"{folder}/{path}")
                self._listed.setdefault(place, {})[name] = _status(url, entry)
        return sorted(paths)

    def info(self, url: str) -> fs.FileInfo:
        filesystem, path = self._locate(url)
        return filesystem.get_file_info(path.rstrip("/"))

    def status(self, path: str, follow_links: bool = True) -> Status | None:
        folder, name = posixpath.split(path)
        if folder in self._listed:
            return self._listed[folder].get(name)
        entry = self.info(path)
        return None if entry.type == fs.FileType.NotFound else _status(path, entry)

    def size(self, path: str) -> int | None:
        status = self.status(path)
        return status.size if status else None

    def names(self, folder: str) -> set[str]:
        """It knows only the folders within those that `files` has listed."""
        return set(self._listed.get(folder.rstrip("/"), ()))

    def stream(self, url: str) -> BinaryIO:
        filesystem, path = self._locate(url)
        return filesystem.open_input_stream(path, compression=None)

    def open(self, path: str) -> BinaryIO:
        filesystem, within = self._locate(path)
        return filesystem.open_input_file(within)

    def write(self, path: str, data: bytes, like: str | None = None) -> None:
        filesystem, last = self._locate(path)
        first = last
        if not path.startswith(_WHOLE_WRITES):
            first = posixpath.join(posixpath.dirname(last), draft_name())
        with filesystem.open_output_stream(first, compression=None) as file:
            file.write(data)
        if first != last:
            filesystem.move(first, last)

    def remove(self, path: str) -> None:
        filesystem, within = self._locate(path)
        filesystem.delete_file(within)

    def make_folder(self, folder: str, like: str | None = None) -> None:
        if not folder.startswith(_WHOLE_WRITES):  # which have no folders
            filesystem, within = self._locate(folder)
            filesystem.create_dir(within)

    def lock(self, folder: str) -> AbstractContextManager[None]:
        return nullcontext()

    def map(self, look: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        rest = iter(items)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            while some := list(islice(rest, 32 * _REQUESTS_AT_ONCE)):  # a future takes 2 kB
                yield from pool.map(look, some)

    def _locate(self, url: str) -> tuple[fs.FileSystem, str]:
        scheme, _, rest = url.partition("://")
        options = self._options.get(scheme, {})
        try:
            if scheme not in _ARROW:
                other, path = fsspec.core.url_to_fs(url, **options)
                return fs.PyFileSystem(fs.FSSpecHandler(other)), path
            host, _, path = rest.partition("/")
            if (top := f"{scheme}://{host}") not in self._connections:
                self._connections[top] = _connect(scheme, host, options)
        except (ImportError, TypeError, ValueError) as error:
            remedy = "check the URL and storage_options"
            raise OSError(f"cannot use {scheme}:// ({error}): {remedy}") from error
        filesystem, root = self._connections[top]
        return filesystem, f"{root}/{path}"


def _status(url: str, entry: fs.FileInfo) -> Status:
    if not entry.is_file:
        return Status(None, None, None)
    # Dates can be as coarse as a second, so two files of one size may share one.
    where = hashlib.sha256(url.encode(errors="backslashreplace")).hexdigest()[:16]
    stamp = None if entry.mtime_ns is None else f"{where} {entry.mtime_ns}"
    return Status(entry.size, entry.mtime_ns, stamp)


def _connect(scheme: str, host: str, options: Mapping[str, Any]) -> tuple[fs.FileSystem, str]:
    """The filesystem, and the path on it at which the URL's own path starts."""
    if not options:
        filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{host}/")
        return filesystem, root.rstrip("/")
    bucket = "" if scheme == "hdfs" else host.partition("@")[0]  # Azure has container@account
    return getattr(fs, _ARROW[scheme])(**options), bucket


class Download(io.RawIOBase):
    """Opens when first read, so that a failure to open belongs to this recording alone."""

    def __init__(self, remote: Remote, url: str) -> None:
        self._remote, self.name = remote, url
        self._digest, self._n_bytes = hashlib.sha256(), 0
        self._source: Source | None = None

    @functools.cached_property
    def _stream(self) -> BinaryIO:
        self._source = Source(self._remote, self.name)
        return self._remote.stream(self.name)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        try:
            data = self._stream.read() if size is None or size < 0 else self._stream.read(size)
        except FileNotFoundError as error:  # which would be blamed on giving an address
            raise OSError("no such file") from error
        self._digest.update(data)
        self._n_bytes += len(data)
        return data

    def source(self) -> Source | None:
        """The recording that was read, whose digest then takes no second download."""
        if self._source and self._source.size == self._n_bytes and self._source.is_unchanged():
            self._source.known_digest = self._digest.hexdigest()
        return self._source
