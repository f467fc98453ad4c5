"""What the sizes in a WAV file's header say, and where the file itself says otherwise."""

import io
import itertools
import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, Literal

from whisper_gpu.audio.sources import EncodedFile

_PLACEHOLDER_SIZE = 0x7F000000  # programs that write to a pipe declare about 2 or 4 GB
_SLACK = 1024  # bytes by which careless writers miss a size
_CHUNK_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")
_WAV_HEADER = re.compile(rb"(?:RIFF|RF64)....WAVE|FORM....AIF[FC]", re.DOTALL)
_TAGS = (b"ID3", b"APET")
_LONGEST_TAG = 1 << 20  # bytes between two joined files; a tag may hold a picture
_MOST_CHUNKS = 1000  # before the samples
# Where each relative of WAV keeps its size, and how many bytes that size leaves out.
_SIZE_FIELDS: dict[bytes, tuple[slice, Literal["little", "big"], int]] = {
    b"RIFF": (slice(4, 8), "little", 8),
    b"FORM": (slice(4, 8), "big", 8),
    b"RF64": (slice(20, 28), "little", 8),
    b"riff": (slice(16, 24), "little", 0),  # Wave64
}


def is_cut_short(file: EncodedFile) -> bool:
    with file.open() as handle:
        declared = _declared_size(handle, 0)
    is_placeholder = _PLACEHOLDER_SIZE <= declared <= 2**32 + 8 or declared >= 2**62
    return file.size + _SLACK < declared and not is_placeholder


def outruns_header(file: EncodedFile) -> bool:
    """Whether samples go on past their declared end, as when a recorder stopped too soon."""
    with file.open() as handle:
        for name, end in itertools.islice(_chunks(handle), _MOST_CHUNKS):
            if name == b"data":
                return file.size > end + _SLACK and not _is_trailer(handle, end, file.size)
    return False


def part_offsets(file: EncodedFile) -> list[int]:
    """Where each WAV starts, in a file that may be several joined end to end."""
    offsets = [0]
    with file.open() as handle:
        while 0 < (size := _declared_size(handle, offsets[-1])) < file.size - offsets[-1]:
            nearby = offsets[-1] + max(size - _SLACK, 1)
            handle.seek(nearby)
            if not (header := _WAV_HEADER.search(handle.read(_SLACK + _LONGEST_TAG))):
                break
            offsets.append(nearby + header.start())
    return offsets


def parts(file: EncodedFile, offsets: list[int]) -> Iterator[EncodedFile]:
    """Each is in memory only while it is being read."""
    for start, stop in itertools.pairwise([*offsets, file.size]):
        with file.open() as handle:
            handle.seek(start)
            data = handle.read(stop - start)
        yield EncodedFile(file.name, len(data), partial(io.BytesIO, data))


def _declared_size(handle: BinaryIO, offset: int) -> int:
    """Of the file that starts at `offset`; 0 if it is no relative of WAV."""
    handle.seek(offset)
    header = handle.read(28)
    if header[:4] not in _SIZE_FIELDS:
        return 0
    field, order, left_out = _SIZE_FIELDS[header[:4]]
    return left_out + int.from_bytes(header[field], order)


def _chunks(handle: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The name and the end of each chunk."""
    header = handle.read(12)
    if header.startswith(b"RIFF") and _WAV_HEADER.match(header):
        while len(header := handle.read(8)) == 8:
            name, size = struct.unpack("<4sI", header)
            end = handle.tell() + size
            yield name, end
            handle.seek(end + size % 2)


def _is_trailer(handle: BinaryIO, end: int, file_size: int) -> bool:
    """Whether a chunk or a tag follows the samples. Not every writer pads an odd size."""
    for offset in (end, end + 1):
        handle.seek(offset)
        name, size = struct.unpack("<4sI", handle.read(8))
        if name.startswith(_TAGS) or (_CHUNK_NAME.fullmatch(name) and offset + size < file_size):
            return True
    return False
