"""Files by path or URL: on this machine, or on any filesystem that pyarrow or fsspec opens."""

import functools
import io
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec
from pyarrow import fs

StorageOptions = Mapping[str, Mapping[str, Any]]  # by scheme, the arguments of its filesystem

_ARROW = {
    "s3": "S3FileSystem",
    "gs": "GcsFileSystem",
    "gcs": "GcsFileSystem",
    "abfs": "AzureFileSystem",
    "abfss": "AzureFileSystem",
    "hdfs": "HadoopFileSystem",
}
DRAFTS = ".whisper-gpu-*.part"
_WHOLE_WRITES = ("s3://", "gs://", "gcs://")  # an object appears only once it is complete


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: str) -> str:
    """A spelling that means the same in every process. URLs are taken as they are, not unquoted."""
    location = location.removeprefix("file://")
    return location if is_remote(location) else os.path.abspath(os.path.expanduser(location))


def draft_in(folder: str) -> str:
    return posixpath.join(folder, DRAFTS.replace("*", os.urandom(6).hex()))


class Storage:
    def __init__(self, options: StorageOptions | None = None) -> None:
        self._options = dict(options or {})
        self._connections: dict[str, tuple[fs.FileSystem, str]] = {}

    def audio(self, location: str) -> str | BinaryIO:
        """What to give the model. Nothing is fetched until it reads."""
        location = absolute(location)
        return cast(BinaryIO, _Download(self, location)) if is_remote(location) else location

    def stream(self, location: str) -> BinaryIO:
        filesystem, path = self._locate(location)
        return filesystem.open_input_stream(path, compression=None)

    def open(self, location: str) -> BinaryIO:
        """A file that can seek."""
        if not is_remote(location):
            return open(location, "rb")
        filesystem, path = self._locate(location)
        return filesystem.open_input_file(path)

    def is_file(self, location: str) -> bool:
        if not is_remote(location):
            return os.path.exists(location) and not os.path.isdir(location)
        filesystem, path = self._locate(location)
        return filesystem.get_file_info(path.rstrip("/")).is_file

    def files(self, folder: str) -> list[str]:
        """The paths of all the files within a folder, relative to it. A missing one is empty."""
        if not is_remote(folder):
            root = folder
            paths = [f"{place}/{name}" for place, _, names in os.walk(root) for name in names]
        else:
            filesystem, root = self._locate(folder)
            selector = fs.FileSelector(root.rstrip("/"), allow_not_found=True, recursive=True)
            paths = [entry.path for entry in filesystem.get_file_info(selector) if entry.is_file]
        return sorted(path.removeprefix(root.rstrip("/")).lstrip("/") for path in paths)

    def write(self, location: str, data: bytes) -> None:
        """The file appears complete or not at all."""
        folder = posixpath.dirname(location)
        draft = draft_in(folder)
        if not is_remote(location):
            os.makedirs(folder, exist_ok=True)
            try:
                Path(draft).write_bytes(data)
                os.replace(draft, location)
            finally:
                Path(draft).unlink(missing_ok=True)
            return
        filesystem, path = self._locate(location)
        first = path
        if not location.startswith(_WHOLE_WRITES):
            filesystem.create_dir(posixpath.dirname(path))
            first = self._locate(draft)[1]
        with filesystem.open_output_stream(first, compression=None) as file:
            file.write(data)
        if first != path:
            filesystem.move(first, path)

    def remove(self, location: str) -> None:
        if not is_remote(location):
            os.remove(location)
        else:
            filesystem, path = self._locate(location)
            filesystem.delete_file(path)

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


def _connect(scheme: str, host: str, options: Mapping[str, Any]) -> tuple[fs.FileSystem, str]:
    """The filesystem, and the path on it at which the URL's own path starts."""
    if not options:
        filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{host}/")
        return filesystem, root.rstrip("/")
    bucket = "" if scheme == "hdfs" else host.partition("@")[0]  # Azure has container@account
    return getattr(fs, _ARROW[scheme])(**options), bucket


class _Download(io.RawIOBase):
    """Opens when first read, so that a failure to open belongs to this recording alone."""

    def __init__(self, storage: Storage, url: str) -> None:
        self._storage, self.name = storage, url

    @functools.cached_property
    def _stream(self) -> BinaryIO:
        return self._storage.stream(self.name)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        try:
            return self._stream.read() if size is None or size < 0 else self._stream.read(size)
        except FileNotFoundError as error:  # which would be blamed on giving an address
            raise OSError("no such file") from error
