"""What a caller may give as audio, reduced to an encoded file or an array of samples."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, TypeGuard, Union

import numpy as np

from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.ranges import in_order
from whisper_gpu.audio.versions import Version, VersionedPath
from whisper_gpu.errors import AudioError

if TYPE_CHECKING:
    import torch

AudioSource: TypeAlias = Union[
    str,
    os.PathLike[str],
    bytes,
    bytearray,
    memoryview,
    BinaryIO,
    np.ndarray,
    "torch.Tensor",
    EncodedFile,
    VersionedPath,
    Mapping[str, Any],  # of a dataset's audio column
]

MAX_ARRAY_CHANNELS = 16
_COPIED_AT_ONCE = 16 << 20  # bytes for one thread, which alone takes 70 ms over an hour's samples
_IN_MEMORY = 1 << 20  # bytes of a pipe; a longer one goes to a temporary file


def is_tensor(source: object) -> TypeGuard["torch.Tensor"]:
    """This does not import torch, without which no one could have made a tensor."""
    return isinstance(source, getattr(sys.modules.get("torch"), "Tensor", ()))


def captured(source: AudioSource) -> AudioSource:
    """The source as it is now, whatever the caller does to it next.

    Arrays and buffers are copied, and a file's version is noted. A pipe or a file object is read to
    its end. That can block for ever, but in the caller's thread Ctrl-C reaches it and no one waits.
    """
    if is_tensor(source):
        return source.detach().to("cpu", copy=True)
    if isinstance(source, np.ndarray):
        return _copied(source)
    if isinstance(source, str | os.PathLike):
        if os.path.isfile(source):
            with suppress(OSError):  # its decoder will meet the same error, and report it
                return _versioned(source)
        if os.path.isfile(source) or not os.path.exists(source):
            return source
    elif isinstance(source, bytearray | memoryview):
        return bytes(source)
    elif isinstance(source, EncodedFile) or not hasattr(source, "read"):
        return source
    with ExitStack() as resources:
        return as_file(source, resources)[0]


def _copied(array: np.ndarray) -> np.ndarray:
    if isinstance(array, np.memmap) and array.mode == "r":  # it may be larger than memory
        return array
    # An axis that only repeats its first element takes no memory, and so takes none in the copy.
    stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    copy = np.empty_like(stored, subok=False)
    if stored.nbytes <= _COPIED_AT_ONCE:
        np.copyto(copy, stored)
    else:
        count, axis = stored.nbytes // _COPIED_AT_ONCE, int(np.argmax(stored.shape))
        parts = (np.array_split(each, count, axis) for each in (copy, stored))
        list(in_order(lambda pair: np.copyto(*pair), zip(*parts, strict=True)))
    return np.broadcast_to(copy, array.shape)


def _versioned(source: str | os.PathLike[str]) -> VersionedPath:
    path = Path(source).absolute()
    with path.open("rb", buffering=0) as handle:
        file = EncodedFile(_name(source), handle, os.fstat(handle.fileno()).st_size)
        return VersionedPath(file.name, path, Version.of(file), source)


def as_file(source: object, resources: ExitStack) -> tuple[EncodedFile, Version | None]:
    """With the version to hold it to, if it is a file that others can write to."""
    try:
        if isinstance(source, str | os.PathLike) and os.path.isfile(source):
            source = _versioned(source)
        file = source if isinstance(source, EncodedFile) else _as_file(source, resources)
    except (OSError, ValueError) as error:  # ValueError: a closed file, or a null in a path
        raise AudioError(f"cannot read {_name(source)}: {_explain(source, error)}") from error
    if file.size == 0:
        raise AudioError(f"cannot read {file.name}: it is empty; record or copy it again")
    return file, source.version if isinstance(source, VersionedPath) else None


def _as_file(source: object, resources: ExitStack) -> EncodedFile:
    name = _name(source)
    if isinstance(source, VersionedPath):
        handle = resources.enter_context(source.path.open("rb", buffering=0))
        return EncodedFile(name, handle, source.version.size, source.path)
    if isinstance(source, str | os.PathLike):  # a named pipe, or a device
        return _spooled(name, resources.enter_context(Path(source).open("rb")))
    if isinstance(source, bytes | bytearray | memoryview | io.BytesIO):
        data = source.read() if isinstance(source, io.BytesIO) else bytes(source)
        return EncodedFile(name, io.BytesIO(data), len(data))
    if isinstance(source, io.TextIOBase):
        raise AudioError(f"cannot read {name}: it is open as text; open it with 'rb'")
    if hasattr(source, "read"):
        return _spooled(name, source)
    raise AudioError(
        f"audio cannot be of type {type(source).__name__}: "
        "give a path, bytes, a binary file, or a numpy or torch array"
    )


class _Copy(tempfile.SpooledTemporaryFile[bytes]):
    """Lasts as long as any of its readers: each channel has its own."""

    def __del__(self) -> None:
        self.close()


def _spooled(name: str, handle: Any) -> EncodedFile:
    """A copy in which decoders can seek, and which outlives the caller's handle."""
    copy = _Copy(_IN_MEMORY, buffering=0)
    for chunk in _chunks(name, handle):
        try:
            while chunk:
                chunk = chunk[copy.write(chunk) :]
        except OSError as error:
            raise AudioError(
                f"cannot keep {name} in a temporary file ({error.strerror}): "
                "set TMPDIR to a disk with room for it"
            ) from error
    return EncodedFile(name, copy, copy.tell())


def _chunks(name: str, handle: Any) -> Iterator[bytes]:
    while (chunk := handle.read(_IN_MEMORY)) != b"":
        if not isinstance(chunk, bytes | bytearray):  # None is "nothing yet", and not the end
            raise AudioError(
                f"cannot read {name}: give a binary file that blocks until it has data"
            )
        yield bytes(chunk)


def _name(source: object) -> str:
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else "the audio"


def _explain(source: object, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        is_address = "://" in str(source)
        return "it is an address; download it" if is_address else "no such file; check the path"
    if isinstance(error, IsADirectoryError):
        return "it is a folder; give the files in it"
    return f"{getattr(error, 'strerror', None) or error}; check that it can be opened"


def as_frames(array: "np.ndarray | torch.Tensor") -> np.ndarray:
    """(frames, channels), from mono or from several channels in either layout."""
    if not isinstance(array, np.ndarray):
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise AudioError(
            f"samples of type {array.dtype} have no known full scale: "
            "give floats from -1 to 1, or 8-, 16- or 32-bit integers"
        )
    if array.ndim == 1 or array.size == 0:
        return array.reshape(-1, 1)
    if array.ndim == 2:
        channels, frames = sorted(array.shape)
        if channels == 1 or channels <= MAX_ARRAY_CHANNELS < frames:
            return array if len(array) == frames else array.T
    raise AudioError(
        f"an array of shape {array.shape} is not clearly one recording: give (samples,), "
        f"(samples, channels) or (channels, samples), with at most {MAX_ARRAY_CHANNELS} channels"
    )


def as_floats(samples: np.ndarray) -> np.ndarray:
    """float32 with a full scale of 1."""
    floats = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        floats -= (limits.max + limits.min + 1) / 2
        floats /= (limits.max - limits.min + 1) / 2
    return floats
