"""A batch laid out for torch, whose attention wants rectangles: a window, and seats at it.

Each query has a seat at its window, so the beams of a search share one read of that window's keys
and values. Seats that nobody has, and queries that only pad a graph, compute what nothing reads.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..batch import Batch, BatchShape, Member, Queries, bucket
from ..rows import Array, Rows

# Attending to a copy of a window's slot moves three times the bytes: it is read, written and read
# again. So attention runs on the pool itself, unused slots included, while a third are in use.
_COST_OF_COPYING = 3
_REACH_GRAIN = 64  # positions


class Seating(NamedTuple):
    """What `BatchShape` leaves open about the work that torch does."""

    windows: int
    seats: int  # at each window
    in_place: bool  # the windows are the pool's first slots, and not copies of the members' own
    reach: int  # positions of its text that any query of a step can see
    sampled: int  # queries of a step whose token is drawn at random


class Places(NamedTuple, Generic[Array]):
    """Where a batch's queries sit, and where their caches are. Pools are indexed layer by layer."""

    # (queries,)
    seat: Array
    origin: Array  # the entry in the text pool for its row's first position
    stride: Array  # from one position's entry to the next
    first_beam: Array  # the query that is the first beam of its search

    occupant: Array  # (windows * seats,): the query in each seat
    slots: Array  # (windows,): the entry in the audio pool for each one's first layer
    sampled: Array  # the queries whose token is drawn at random, repeated to fill the array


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
        """The columns of `Queries`, and then the arrays of `Places`, end to end."""
        assert isinstance(shape.seating, Seating)
        windows, seats, in_place, _, n_sampled = shape.seating
        layers, counts = self.pooled.text.shape[1], self._counts
        queries = Queries(*super().table(shape).numpy()[: len(Queries._fields), : shape.queries])
        queries.beams[queries.beams == 0] = 1

        # A member's queries sit side by side, from the first seat at its window.
        window = self._slots if in_place else np.arange(len(counts))
        first_query, real = counts.cumsum() - counts, np.arange(counts.sum())
        seat = np.zeros(shape.queries, np.int64)
        seat[real] = real + np.repeat(window * seats - first_query, counts)
        # An empty seat repeats its own window's first query. Another's might hold a NaN.
        occupant = np.zeros((windows, seats), np.int64)
        occupant[window] = first_query[:, None]
        occupant.flat[seat[real]] = real

        # The text pool's entry 0 takes what need not be kept, through an origin and stride of 0.
        stride = np.zeros(shape.queries, np.int64)
        stride[real] = np.repeat([layers * (m.rules is not None) for m in self.members], counts)
        places = Places(
            seat=seat,
            origin=stride * (1 + (queries.row - 1) * self.pooled.positions),
            stride=stride,
            first_beam=np.arange(shape.queries) - queries.beam,
            occupant=occupant.ravel(),
            slots=np.resize(self._slots * layers, windows),
            sampled=np.resize(self._sampled, n_sampled),
        )
        self._sizes = [len(each) for each in (*queries, *places)]
        return torch.from_numpy(np.concatenate([*queries, *places], dtype=np.int64))

    def bind(self, shape: BatchShape, table: Tensor) -> None:
        self.shape, parts = shape, table.split(self._sizes)
        self.queries = Queries(*parts[: len(Queries._fields)])
        self.places = Places(*parts[len(Queries._fields) :])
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
