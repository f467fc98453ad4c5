"""Lists the packets of an Ogg file that holds one track, page by page."""

import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import av

from whisper_gpu.audio.batches import BATCH_SIZE, MOST_BATCH_BYTES, Listing
from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.sizes import ogg_stream_starts

# A page's signature, its flags, the samples so far, its number, its checksum, and how many segments
# it has. The version and the track are skipped.
_HEADER = struct.Struct("<4sxBq4xI4sB")
_IS_LAST = 4  # a flag
_CHECKSUM = slice(22, 26)
_GOES_ON = 255  # the size of a segment that is not the last of its packet
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ONES = 0xFFFFFFFF


class _Page(NamedTuple):
    n_samples: int  # of the track, to the end of the last packet that ends here
    sizes: bytes  # of its segments
    body: bytes


def list_ogg(file: EncodedFile, track: av.AudioStream) -> Iterator[Listing] | None:
    """None for several tracks. The listing stops at any damage, and leaves the rest to FFmpeg."""
    codec = track.codec_context
    if len(ogg_stream_starts(file)) != 1 or not (track.time_base and codec.extradata):
        return None
    n_primed = int.from_bytes(codec.extradata[10:12], "little") if codec.name == "opus" else 0
    return _listings(file, float(track.time_base), n_primed)


def _listings(file: EncodedFile, tick: float, n_primed: int) -> Iterator[Listing]:
    start = n_before = 0  # the offset of the batch, and the samples before it
    ends: list[int] = []  # of its packets, in its bytes
    bodies, n_bytes = [], 0
    with file.open_for_scan() as handle:
        # The pages of settings and tags have no samples, and may hold a large picture.
        for page in itertools.dropwhile(lambda page: page.n_samples <= 0, _pages(handle)):
            bodies.append(page.body)
            for size in page.sizes:
                n_bytes += size
                if size < _GOES_ON:
                    ends.append(n_bytes)
            if n_bytes > MOST_BATCH_BYTES:
                break
            if len(ends) >= BATCH_SIZE and ends[-1] == n_bytes:
                joined = b"".join(bodies)
                data = [joined[first:end] for first, end in zip([0, *ends], ends, strict=False)]
                is_regular = 0 < n_before < page.n_samples
                yield Listing(start, (n_before - n_primed) * tick, data if is_regular else [])
                start, n_before, ends, bodies, n_bytes = handle.tell(), page.n_samples, [], [], 0
    yield Listing(start, (n_before - n_primed) * tick, [])


def _pages(handle: BinaryIO) -> Iterator[_Page]:
    """Up to one that is damaged or missing, or the last: FFmpeg trims that by the one before."""
    expected = None
    while len(header := handle.read(_HEADER.size)) == _HEADER.size:
        signature, flags, n_samples, number, checksum, n_segments = _HEADER.unpack(header)
        sizes = handle.read(n_segments)
        body = handle.read(sum(sizes))
        blank = header[: _CHECKSUM.start] + bytes(4) + header[_CHECKSUM.stop :]
        is_plain = signature == b"OggS" and expected in (None, number) and not flags & _IS_LAST
        if not is_plain or checksum != _checksum(blank + sizes + body):
            return
        yield _Page(n_samples, sizes, body)
        expected = number + 1


def _checksum(page: bytes) -> bytes:
    """Ogg's is zlib's with the bits in the opposite order, and without its two inversions."""
    value = zlib.crc32(page.translate(_REVERSED), _ONES) ^ _ONES
    return value.to_bytes(4).translate(_REVERSED)
