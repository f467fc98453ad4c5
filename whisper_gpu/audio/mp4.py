"""Lists the packets of an MP4's track from its sample tables.

FFmpeg has read those too, but PyAV gives up the GIL for each entry that it is asked for. So only
the ends of FFmpeg's index are looked at, to check that it reads the tables the same way.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from whisper_gpu.audio.batches import BATCH_SIZE, MOST_BATCH_BYTES, Listing, are_even
from whisper_gpu.audio.encoded import EncodedFile

_PATH = (b"moov", b"trak", b"mdia", b"minf", b"stbl")  # the boxes around a track's tables


class _Table(NamedTuple):
    """One value for each packet."""

    offsets: np.ndarray
    sizes: np.ndarray
    stamps: np.ndarray


def list_mp4(file: EncodedFile, track: av.AudioStream) -> Iterator[Listing] | None:
    """None for a track that is not one run of its table, as with fragments or several edits."""
    index = track.index_entries
    # An edit that starts inside the track has FFmpeg decode some packets only to drop them.
    n_dropped = next((n for n, entry in enumerate(index) if not entry.is_discard), None)
    if n_dropped is None or not track.time_base:
        return None
    first, last, count = index[n_dropped], index[-1], len(index) - n_dropped
    for box in _descend(file, _PATH):
        try:
            table = _read_table(dict(_boxes(box)), track.frames)
            start = table.offsets.searchsorted(first.pos)
            offsets, sizes, stamps = (column[start : start + count] for column in table)
            stamps += first.timestamp - stamps[0]
            ends = offsets[0], offsets[count - 1], stamps[-1]
        except (LookupError, ValueError):  # another kind of track, or of table
            continue
        if ends == (first.pos, last.pos, last.timestamp):
            return _listings(file, _Table(offsets, sizes, stamps), float(track.time_base))
    return None


def _listings(file: EncodedFile, table: _Table, tick: float) -> Iterator[Listing]:
    with file.open_for_scan() as handle:
        for first in range(0, len(table.sizes), BATCH_SIZE):
            # Each has one value more, of the first packet of the next batch.
            offsets, sizes, stamps = (c[first : first + BATCH_SIZE + 1].tolist() for c in table)
            if len(sizes) <= BATCH_SIZE or offsets[-1] > file.size:
                yield Listing(offsets[0], stamps[0] * tick, [])
                return
            is_regular = are_even(stamps, tick) and sum(sizes) <= MOST_BATCH_BYTES
            data = _read(handle, offsets, sizes[:-1]) if is_regular else []
            yield Listing(offsets[0], stamps[0] * tick, data)


def _read(handle: BinaryIO, offsets: list[int], sizes: list[int]) -> list[bytes]:
    data, position = [], None
    for offset, size in zip(offsets, sizes, strict=False):
        if offset != position:  # a seek takes longer than all the rest
            handle.seek(offset)
        data.append(handle.read(size))
        position = offset + size
    return data


def _read_table(boxes: dict[bytes, EncodedFile], n_packets: int) -> _Table:
    """Packets are stored in chunks, and the tables give runs of chunks and of equal durations."""
    sizes = _rows(boxes[b"stsz"], ">u4", skip=8)
    if not 0 < len(sizes) == n_packets:
        raise ValueError("the sizes are not this track's")
    chunks = _rows(boxes[b"co64"], ">u8") if b"co64" in boxes else _rows(boxes[b"stco"], ">u4")
    first_chunks, n_in_chunk, _ = _rows(boxes[b"stsc"], ">u4", 3).T
    n_equal, durations = _rows(boxes[b"stts"], ">u4", 2).T

    counts = _expand(n_in_chunk, np.diff(first_chunks, append=len(chunks) + 1), len(chunks))
    before = sizes.cumsum() - sizes  # bytes in the earlier packets
    offsets = before + _expand(chunks - before[counts.cumsum() - counts], counts, n_packets)
    if (np.diff(offsets) < np.maximum(sizes[:-1], 1)).any():
        raise ValueError("the packets are not stored in order")
    steps = _expand(durations, n_equal, n_packets)
    return _Table(offsets, sizes, steps.cumsum() - steps)


def _expand(values: np.ndarray, counts: np.ndarray, total: int) -> np.ndarray:
    if counts.sum() != total:
        raise ValueError("the tables disagree")
    return values.repeat(counts)


def _rows(box: EncodedFile, dtype: str, width: int = 1, skip: int = 4) -> np.ndarray:
    """A table holds `skip` bytes, the number of its rows, and then those."""
    row = np.dtype((dtype, width) if width > 1 else dtype)
    n_rows = int.from_bytes(box.read(skip, 4))
    return np.frombuffer(box.read(skip + 4, n_rows * row.itemsize), row).astype(np.int64)


def _descend(file: EncodedFile, path: Sequence[bytes]) -> Iterator[EncodedFile]:
    for name, box in _boxes(file):
        if name == b"moof":  # the tables come before any fragment
            return
        if name == path[0]:
            yield from _descend(box, path[1:]) if path[1:] else [box]


def _boxes(file: EncodedFile) -> Iterator[tuple[bytes, EncodedFile]]:
    """The name and the content of each."""
    start = 0
    while len(header := file.read(start, 16)) >= 8:
        size, name = struct.unpack_from(">I4s", header)
        size, n_header = (int.from_bytes(header[8:]), 16) if size == 1 else (size, 8)
        if not n_header <= size <= file.size - start:
            return
        yield name, file.cut(start + n_header, start + size)
        start += size
