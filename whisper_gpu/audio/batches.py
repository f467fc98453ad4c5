"""A track's packets in batches, with what is needed to tell whether they can be split off.

PyAV gives up the GIL several times for each packet that it demuxes, and must wait to get it back
while the engine's thread is busy. So where a file shows the places of its packets, they are read
straight from it, and the demuxer is used only for the batches that need it.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from whisper_gpu.audio.packets import PacketOrLoss, Packets

# Packets in a batch: about 0.7 s. One batch is the run-up of a decoder, so it must cover MP3's bit
# reservoir, and the time that Opus takes to forget its past.
BATCH_SIZE = 32
MOST_BATCH_BYTES = 1 << 22  # more than sound takes; such sizes are left to FFmpeg to judge
_UNEVEN = 0.1  # seconds by which a step between stamps exceeds the usual; Vorbis's vary by less
_Item = TypeVar("_Item")


class Batch(NamedTuple):
    data: list[bytes]  # of each packet
    time: float | None  # of the first, in seconds; None if anything about the batch is irregular
    demux: Callable[[], Iterable[PacketOrLoss]]  # the same packets, as `Packets` gives them
    end: int | None = None  # the offset in the file where the next batch starts, if it is known


class Listing(NamedTuple):
    """A stretch of a file. It lasts until the next one starts, or else to the end."""

    start: int  # the offset in the file
    time: float  # seconds
    data: list[bytes]  # of each packet; none if the stretch is irregular


def demuxed(packets: Packets, tick: float) -> Iterator[Batch]:
    """`tick` is the unit of the stamps, in seconds."""
    remaining = iter(packets)
    before: list[int] = []  # the last stamp of the batch before
    while batch := list(itertools.islice(remaining, BATCH_SIZE)):
        usable = [packet for packet in batch if packet is not None and not packet.is_discard]
        stamps = [stamp for packet in usable if (stamp := packet.pts) is not None]
        is_regular = len(stamps) == BATCH_SIZE and are_even(before + stamps, tick)
        time = stamps[0] * tick if is_regular else None
        yield Batch(list(map(bytes, usable)), time, batch.copy)
        before = stamps[-1:]


def listed(listings: Iterable[Listing], packets: Packets) -> Iterator[Batch]:
    demuxer = _Demuxer(packets)
    for listing, after in with_next(listings):
        time = listing.time if listing.data else None
        demux = partial(demuxer.read, listing, after)
        yield Batch(listing.data, time, demux, after.start if after else None)


def with_next(items: Iterable[_Item]) -> Iterator[tuple[_Item, _Item | None]]:
    pairs = itertools.pairwise(itertools.chain(items, [None]))
    return ((item, after) for item, after in pairs if item is not None)


def are_even(stamps: Sequence[int], tick: float) -> bool:
    """Whether the stamps go steadily on, with no hole, burst or step back."""
    steps = sorted(map(operator.sub, stamps[1:], stamps))
    usual = steps[len(steps) // 2]
    return steps[0] >= 0 and usual > 0 and (steps[-1] - usual) * tick < _UNEVEN


class _Demuxer:
    """Gives the packets of some listings, and seeks past those of the others."""

    def __init__(self, packets: Packets) -> None:
        self._packets, self._unread = packets, iter(packets)
        self._held: list[PacketOrLoss] = []  # the packet that showed a listing to be over
        self._next: Listing | None = None  # the one that this packet belongs to

    def read(self, listing: Listing, after: Listing | None) -> Iterator[PacketOrLoss]:
        start = 0
        if self._next and self._next is not listing:
            start = listing.start
            self._packets.skip(listing.time - self._next.time, start)
        held, self._held, self._next = self._held, [], after
        for packet in itertools.chain(held, self._unread):
            offset = None if packet is None else packet.pos
            if after and offset is not None and offset >= after.start:
                self._held = [packet]
                return
            if offset is None or offset >= start:
                yield packet
