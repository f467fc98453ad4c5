"""Whether a stream that declares no length stops inside a packet, and so was cut short.

FFmpeg takes such an ending for an ordinary one.
"""

import re
from collections.abc import Callable

from whisper_gpu.audio.bare import MP3_FRAMES
from whisper_gpu.audio.encoded import EncodedFile

_TAIL_BYTES = 1 << 23  # searched for the last packet; a cluster of video may be megabytes long
_PACK = re.compile(rb"\0\0\x01\xba")
_CLUSTER = re.compile(rb"\x1f\x43\xb6\x75.{1,8}?(?:\xbf\x84.{4})?\xe7", re.DOTALL)  # then its time
_CLUSTER_ID = b"\x1f\x43\xb6\x75"
# For each codec whose frames have a set size, how many of their first bytes say which size that is.
_SIZE_BYTES = {
    "mp1": 3,
    "mp2": 3,
    "mp3": 3,
    "amr_nb": 1,
    "amr_wb": 1,
    "ac3": 0,
    "eac3": 0,
    "dts": 0,
}
_MP3_SIZES = {kind: size for kind, (size, _) in MP3_FRAMES.items()}


class FrameSizes:
    """Knows a partial frame by its being shorter than all the earlier ones of its kind."""

    def __init__(self, codec: str) -> None:
        self.is_last_partial = False
        self._n_bytes = _SIZE_BYTES.get(codec)
        # MP3 has so many kinds that the last frame may be the first of its kind to come here.
        self._shortest = _MP3_SIZES.copy() if codec == "mp3" else {}

    def add(self, frame: bytes) -> None:
        if frame and self._n_bytes is not None:
            shortest = self._shortest.setdefault(kind := frame[: self._n_bytes], len(frame))
            self.is_last_partial = len(frame) < shortest - 2  # AC-3 pads some frames by a word
            self._shortest[kind] = min(shortest, len(frame))


def stops_inside_packet(file: EncodedFile, format: str) -> bool:
    """`format` is FFmpeg's name for the container."""
    is_cut = _CHECKS.get(format)
    return bool(is_cut and is_cut(file))


def _program_stream(file: EncodedFile) -> bool:
    """MPEG-PS: after a pack's header, each packet is a start code and a 16-bit length."""
    pack = _from_last(_PACK, file, 1 << 17)
    if len(pack) < 14:
        return bool(pack)
    end = 14 + (pack[13] & 7) if pack[4] >> 6 == 1 else 12  # MPEG-2's header, or MPEG-1's
    while pack.startswith(b"\0\0\1", end) and not pack.startswith(b"\0\0\1\xb9", end):  # the end
        end += 6 + int.from_bytes(pack[end + 4 : end + 6])
    return end > len(pack)


def _transport_stream(file: EncodedFile) -> bool:
    """MPEG-TS: packets of 188 bytes that open with "G". Some forms put more bytes between them."""
    tail = file.read(max(file.size - 3 * 204, 0), 3 * 204)
    ends = ((188, 188), (188, 192), (204, 204))  # from the last "G" to the end, and to the next
    return not any(tail[-last::-step].startswith(b"GGG") for last, step in ends)


def _matroska(file: EncodedFile) -> bool:
    """An element is an ID and a size, whose first bytes give their widths, then its content."""
    data, end = _from_last(_CLUSTER, file, _TAIL_BYTES), 0
    while end < len(data) and data[end] >= 0x10:  # no ID is wider than four bytes
        field = end + 9 - data[end].bit_length()
        if field >= len(data):
            return True
        width = 9 - data[field].bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(data[field : field + width]) & unknown
        is_open_cluster = data.startswith(_CLUSTER_ID, end) and size == unknown
        end = field + width + (0 if is_open_cluster else size)
    return end > len(data)


def _from_last(pattern: re.Pattern[bytes], file: EncodedFile, n_bytes: int) -> bytes:
    """The file from the last match in its last `n_bytes`; nothing if there is none."""
    tail = file.read(max(file.size - n_bytes, 0), n_bytes)
    return tail[max((match.start() for match in pattern.finditer(tail)), default=len(tail)) :]


_CHECKS: dict[str, Callable[[EncodedFile], bool]] = {
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
    "matroska": _matroska,
}
