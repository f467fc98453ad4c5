"""Where a file's own headers say that it ends, and mends for those that would hide sound.

Decoders trust these sizes, and stop without a word where they say.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from whisper_gpu.audio.encoded import EncodedFile

SLACK = 1024  # bytes by which careless writers miss a size
_NAME = re.compile(rb"[A-Za-z0-9_ ]{4}")
_TAG = re.compile(rb"\0?(?:ID3|APETAGEX)")
_FRAGMENT = re.compile(rb"\0...moof\0\0\0\x10mfhd", re.DOTALL)
_ASF_PROPERTIES = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11")
_LONGEST_OGG_PAGE = 65_307  # bytes


class Extent(NamedTuple):
    end: int | None  # None if the headers do not say
    patches: Mapping[int, bytes] = {}


class _Chunk(NamedTuple):
    name: bytes
    field: int  # where its size is kept
    code: str  # that field's format, for struct
    origin: int  # what its size is counted from
    size: int

    @property
    def end(self) -> int:
        return self.origin + self.size


class _Dialect(NamedTuple):
    first: int  # where the chunks start
    name_bytes: int
    code: str
    alignment: int
    counts_header: bool = False


_RIFF = _Dialect(12, 4, "<I", 2)
_DIALECTS = {
    b"RIFF": _RIFF,
    b"RF64": _RIFF,
    b"BW64": _RIFF,
    b"RIFX": _Dialect(12, 4, ">I", 2),
    b"FORM": _Dialect(12, 4, ">I", 2),  # AIFF
    b"riff": _Dialect(40, 16, "<Q", 8, counts_header=True),  # Wave64
    b"caff": _Dialect(8, 4, ">Q", 1),
}
_SAMPLE_CHUNKS = (b"data", b"SSND")


def of_wav(file: EncodedFile) -> Extent:
    """For WAV and its relatives. A recorder that stops too soon leaves their size too small."""
    last = None
    for last in _wav_chunks(file):  # noqa: B007
        pass
    if last is None or last.name not in _SAMPLE_CHUNKS:
        return Extent(last and last.end)
    largest = 256 ** struct.calcsize(last.code) - 1
    mend = {last.field: struct.pack(last.code, min(file.size - last.origin, largest))}
    if file.read(0, 4) == b"FORM":  # FFmpeg looks for AIFF's chunks only within this size
        mend[4] = struct.pack(last.code, min(file.size - 8, largest))
    if _goes_on(file, last.end):
        return Extent(last.end, mend)
    # Programs that write to a pipe declare nearly the largest size, signed or not.
    if any(abs(last.size - size) <= largest >> 7 for size in (largest // 2, largest)):
        return Extent(None, mend if largest > 2**32 else {})
    return Extent(last.end)


def _wav_chunks(file: EncodedFile) -> Iterator[_Chunk]:
    signature = file.read(0, 4)
    if signature == b".snd":  # a fixed header, which says where the samples start
        origin = min(_number(file, 4, ">I"), file.size)
        yield _Chunk(b"data", 8, ">I", origin, _number(file, 8, ">I"))
        return
    dialect = _DIALECTS.get(signature)
    chunk = dialect and _wav_chunk(file, dialect, dialect.first)
    while dialect and chunk:
        if chunk.name == b"data" and file.read(12, 4) == b"ds64":  # RF64 keeps this size apart
            chunk = chunk._replace(field=28, code="<Q", size=_number(file, 28, "<Q"))
        yield chunk
        end = max(chunk.end, chunk.field + 1)
        padded = end + -end % dialect.alignment  # not every writer pads
        chunk = _wav_chunk(file, dialect, padded) or _wav_chunk(file, dialect, end)


def _wav_chunk(file: EncodedFile, dialect: _Dialect, offset: int) -> _Chunk | None:
    name, field = file.read(offset, 4), offset + dialect.name_bytes
    body = field + struct.calcsize(dialect.code)
    if body > file.size or not _NAME.fullmatch(name) or name in _DIALECTS:
        return None
    origin = offset if dialect.counts_header else body
    chunk = _Chunk(name, field, dialect.code, origin, _number(file, field, dialect.code))
    return chunk if chunk.end <= file.size or name in _SAMPLE_CHUNKS else None


def of_avi(file: EncodedFile) -> Extent:
    """A large file goes on in further RIFF chunks."""
    end = 8 + _number(file, 4, "<I")
    while file.read(end + 8, 4) == b"AVIX":
        end += 8 + _number(file, end + 4, "<I")
    return Extent(end if end < 2**32 or end <= file.size else None)


def of_asf(file: EncodedFile) -> Extent:
    properties = file.find(_ASF_PROPERTIES, 0)
    return Extent(properties and (_number(file, properties + 40, "<Q") or None))


def of_mp4(file: EncodedFile) -> Extent:
    """FFmpeg stops at a damaged fragment, so that is passed off as a box of free space."""
    end, patches, is_fragmented = 0, {}, False
    while len(header := file.read(end, 8)) == 8:
        size, name = struct.unpack(">I4s", header)
        size = _number(file, end + 8, ">Q") if size == 1 else size or file.size - end
        if name == b"ftyp" and end:
            break
        is_fragmented |= name == b"moof"
        if size >= 8 and _NAME.fullmatch(name):
            end += size
        elif resume := file.find(_FRAGMENT, end + 16):
            patches[end] = struct.pack(">I4sQ", 1, b"free", resume - end)
            end = resume
        else:
            return Extent(_with_junk_as_missing(file, end) if is_fragmented else end, patches)
    return Extent(end, patches)


def of_matroska(file: EncodedFile) -> Extent:
    head = file.read(0, 256)
    field = head.find(b"\x18\x53\x80\x67") + 4  # the segment
    if not 4 < field < len(head):
        return Extent(None)
    n_bytes = 9 - head[field].bit_length()
    unknown = 2 ** (7 * n_bytes) - 1
    size = int.from_bytes(head[field : field + n_bytes]) & unknown
    return Extent(None if size == unknown else field + n_bytes + size)


def of_ogg(file: EncodedFile) -> Extent:
    """Only the last page can tell that the file was cut."""
    for stop in range(file.size, 0, -_LONGEST_OGG_PAGE):
        start = max(stop - _LONGEST_OGG_PAGE, 0)
        if (last := file.read(start, stop - start + 4).rfind(b"OggS\0")) >= 0:
            return Extent(_with_junk_as_missing(file, _ogg_page_end(file, start + last)))
    return Extent(None)


def _with_junk_as_missing(file: EncodedFile, end: int) -> int:
    """An interrupted download can leave zeros in place of a file's end."""
    return 2 * file.size - end if _goes_on(file, end) else end


def _goes_on(file: EncodedFile, end: int) -> bool:
    return end + SLACK < file.size and not _TAG.match(file.read(end, 9))


def ogg_stream_starts(file: EncodedFile) -> list[int]:
    """The end of each of the opening pages, of which every track has one."""
    ends = [0]
    while file.read(ends[-1], 6) == b"OggS\0\2":
        ends.append(_ogg_page_end(file, ends[-1]))
    return ends[1:]


def _ogg_page_end(file: EncodedFile, start: int) -> int:
    n_segments = _number(file, start + 26, "B")
    return start + 27 + n_segments + sum(file.read(start + 27, n_segments))


def id3_end(file: EncodedFile) -> int:
    """Of the tag that the file opens with; 0 if there is none."""
    header = file.read(0, 10)
    if not header.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:])))


def _number(file: EncodedFile, offset: int, code: str) -> int:
    size = struct.calcsize(code)
    return struct.unpack(code, file.read(offset, size).ljust(size, b"\0"))[0]
