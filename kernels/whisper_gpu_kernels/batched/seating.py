"""A batch laid out for torch, whose attention wants rectangles: a window, and seats at it.

Each query has a seat at its window, so the beams of a search share one read of that window's keys
and values. Seats that nobody has, and queries that only pad a graph, compute what nothing reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..batch import Batch, BatchShape, Member, Queries, bucket
from ..rows import Rows

# Copying a window's cache out of the pool reads it, writes it and reads it again. So attention runs
# on the pool itself, unused slots included, unless fewer than one in this many are used.
_COST_OF_COPYING = 3
_REACH_GRAIN = 64  # positions


class Seating(NamedTuple):
    """What `BatchShape` leaves open about the work that torch does."""

    windows: int
    seats: int  # at each window
    in_place: bool  # the windows are the pool's first slots, and not copies of the members' own
    reach: int  # positions of its text that any query of a step can see
    sampled: int  # queries of a step whose token is drawn at random


class Pooled(NamedTuple):
    """The memory that all batches share. `Pools` says how it is laid out."""

    audio: Tensor
    text: Tensor
    banned: Tensor
    positions: int  # that a row has in `text`


class SeatedBatch(Batch):
    # `embed` finds these for the layers of its pass, as entries of the text pool.
    own_entries: Tensor  # (queries,)
    seen_entries: Tensor  # (queries * reach,)
    unseen: Tensor  # (queries, 1, 1, reach): 0, or -inf past a query's position

    def __init__(
        self, members: Sequence[Member], rows: Rows, pooled: Pooled, *, prefill: bool, reach: int
    ) -> None:
        super().__init__(members, rows, prefill=prefill)
        self.pooled = pooled
        self.reach = min(-(-reach // _REACH_GRAIN) * _REACH_GRAIN, pooled.positions)
        self._slots = slots = np.array([slot_of(member.cross_cache) for member in members])
        self._counts = np.array([span.stop - span.start for span in self.spans])
        is_sampled = [not prefill and m.rules and m.rules.temperature > 0 for m in members]
        self._sampled = np.flatnonzero(np.repeat(np.array(is_sampled, bool), self._counts))
        in_place = len(set(slots)) == len(slots) and slots.max() < _COST_OF_COPYING * len(slots)
        windows = int(slots.max()) + 1 if in_place else len(slots)
        seating = Seating(
            windows, int(self._counts.max()), bool(in_place), self.reach, len(self._sampled)
        )
        self.shape = self.shape._replace(tiles=0, seating=seating)

    @property
    def seating(self) -> Seating:
        assert isinstance(self.shape.seating, Seating)
        return self.shape.seating

    def padded_shape(self) -> BatchShape:
        queries, seating = bucket(self.shape.queries), self.seating
        seating = seating._replace(
            windows=min(bucket(seating.windows), max(len(self.pooled.audio), seating.windows)),
            seats=bucket(seating.seats),
            sampled=seating.sampled and min(queries, max(16, 1 << seating.sampled.bit_length())),
        )
        return self.shape._replace(queries=queries, seating=seating)

    def table(self, shape: BatchShape) -> Tensor:
        """`Queries`, and then the arrays that `bind` names, end to end."""
        assert isinstance(shape.seating, Seating)
        windows, seats, in_place, _, n_sampled = shape.seating
        layers, counts = self.pooled.text.shape[1], self._counts
        columns = super().table(shape).numpy()[: len(Queries._fields), : shape.queries]
        queries = Queries(*columns)
        queries.beams[queries.beams == 0] = 1

        real = np.arange(counts.sum())
        window = self._slots if in_place else np.arange(len(counts))
        seat = np.zeros(shape.queries, np.int64)
        seat[real] = np.repeat(window * seats - (counts.cumsum() - counts), counts) + real
        occupant = np.zeros(windows * seats, np.int64)
        occupant[seat[real]] = real
        # Entry 0 takes what need not be kept: its origin is 0, and so is its stride.
        stride = np.zeros(shape.queries, np.int64)
        stride[real] = np.repeat([layers * (m.rules is not None) for m in self.members], counts)
        origin = stride * (1 + (queries.row - 1) * self.pooled.positions)
        slots, sampled = (
            np.resize(self._slots * layers, windows),
            np.resize(self._sampled, n_sampled),
        )
        first_beam = np.arange(shape.queries) - queries.beam
        parts = columns.ravel(), seat, origin, stride, first_beam, occupant, slots, sampled
        return torch.from_numpy(np.concatenate(parts, dtype=np.int64))

    def bind(self, shape: BatchShape, table: Tensor) -> None:
        self.shape = shape
        windows, seats, _, _, sampled = self.seating
        fields = len(Queries._fields)
        parts = table.split([shape.queries] * (fields + 4) + [windows * seats, windows, sampled])
        self.queries = Queries(*parts[:fields])
        # For each query: its seat; its row's first entry in the text pool, and the step from one
        # position's to the next; and the query that is its search's first beam.
        self.seat, self.origin, self.stride, self.first_beam = parts[fields : fields + 4]
        # The query in each seat; each window's first layer in the audio pool; the sampled queries.
        self.occupant, self.slots, self.sampled = parts[fields + 4 :]
        if not self.prefill:
            self._copy_banned_tokens()

    def _copy_banned_tokens(self) -> None:
        """Neighbours that ban the same tokens, as nearly all do, take one copy between them."""
        masks = [member.rules.banned for member in self.members if member.rules]
        first = 0
        for index, (mask, span) in enumerate(zip(masks, self.spans, strict=True)):
            if index + 1 == len(masks) or masks[index + 1] is not mask:
                self.pooled.banned[first : span.stop] = mask
                first = span.stop


def slot_of(cross_cache: Tensor) -> int:
    return int(cross_cache.storage_offset()) // cross_cache.numel()
