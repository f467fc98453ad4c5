"""Finds the files in one that may be several joined end to end.

A decoder would stop after the first, or read the others by the first one's header.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from whisper_gpu.audio import sizes
from whisper_gpu.audio.encoded import LONGEST_MATCH, EncodedFile
from whisper_gpu.audio.sizes import SLACK, Extent


class Part(NamedTuple):
    file: EncodedFile
    n_missing: int = 0  # bytes that its headers declare beyond its end
    is_unfinished: bool = False  # its writer never came back to fill in the header


class _Kind(NamedTuple):
    signature: re.Pattern[bytes]
    measure: Callable[[EncodedFile], Extent] | None


def _kind(signature: bytes, measure: Callable[[EncodedFile], Extent] | None = None) -> _Kind:
    return _Kind(re.compile(signature, re.DOTALL), measure)


_OGG = _kind(rb"OggS\0\x02", sizes.of_ogg)
_TAGGED = _kind(rb"ID3[\x02-\x04]\0[\0\x10\x40\x80\xc0][\0-\x7f]{4}[\0A-Z][\0A-Z0-9]{2}")
_KINDS = (
    _kind(rb"R(?:IF[FX]|F64)....WAVE", sizes.of_wav),
    _OGG,
    _TAGGED,  # MP3, or another bare stream of frames
    _kind(rb"fLaC[\0\x80]\0\0\x22"),
    _kind(rb"\0\0..ftyp[ -~]{4}", sizes.of_mp4),
    _kind(rb"\x1a\x45\xdf\xa3.{,40}\x42\x82.{1,8}(?:matroska|webm)", sizes.of_matroska),
    _kind(rb"FORM....AIF[FC]", sizes.of_wav),
    _kind(rb"BW64....WAVE", sizes.of_wav),
    _kind(rb"riff\x2e\x91\xcf\x11\xa5\xd6", sizes.of_wav),
    _kind(rb"caff\0\x01\0\0desc", sizes.of_wav),
    _kind(rb"\.snd\0\0.{6}\0\0\0", sizes.of_wav),
    _kind(rb"RIFF....AVI ", sizes.of_avi),
    _kind(rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9", sizes.of_asf),  # WMA
    _kind(rb"FLV\x01.\0\0\0\x09"),
    _kind(rb"#!AMR(?:-WB)?\n"),
)
_FRAME_SYNC = re.compile(rb"\xff[\xe0-\xff]")  # of MP3 and AAC


def split(file: EncodedFile) -> Iterator[Part]:
    """At least one part. Each is looked for only when it is wanted."""
    start, is_first = 0, True
    while start < file.size:
        rest = file.cut(start, file.size)
        kind = _kind_at(rest, 0) or (_TAGGED if _FRAME_SYNC.match(rest.read(0, 2)) else None)
        extent = kind.measure(rest) if kind and kind.measure else Extent(None)
        part = rest.cut(0, _first_size(rest, kind, extent) if kind else rest.size)
        start += part.size
        tag_end = sizes.id3_end(part)
        is_only_tag = tag_end > 0 and abs(part.size - tag_end) < SLACK
        if is_only_tag and not (is_first and start == file.size):
            continue
        is_first = False
        if not (kind and kind.measure):
            yield Part(part)
            continue
        end, patches = extent if part is rest else kind.measure(part)
        is_cut = end is not None and end - part.size > (0 if kind is _OGG else SLACK)
        yield Part(part.patched(patches), end - part.size if end and is_cut else 0, end is None)


def _kind_at(file: EncodedFile, offset: int) -> _Kind | None:
    head = file.read(offset, LONGEST_MATCH)
    return next((kind for kind in _KINDS if kind.signature.match(head)), None)


def _first_size(file: EncodedFile, kind: _Kind, extent: Extent) -> int:
    """The whole file is searched only if its size is unknown or wrong."""
    if kind is _OGG:
        return file.find(kind.signature, max(sizes.ogg_stream_starts(file), default=1)) or file.size
    if extent.end and _kind_at(file, extent.end):
        return extent.end
    if extent.end and abs(file.size - extent.end) <= SLACK:
        return file.size
    return file.find(kind.signature, max(sizes.id3_end(file), 1)) or file.size
