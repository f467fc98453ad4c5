"""Caches for torch, which can index one tensor but cannot follow a table of addresses.

A pool grows as the work does, fourfold at a time, and then moves. Views of it move along with it.
"""

from collections.abc import Callable, Sequence
from itertools import count, islice

import torch
from torch import Tensor

from ..batch import Batch, Member, bucket
from ..caches import HEAD_SIZE, CacheLayout, Caches, empty_cache
from ..rows import Rows
from .seating import Pooled, SeatedBatch, slot_of

GROWTH = 4  # so while a pool moves, its old copy is at most a quarter of its largest size
_ROWS_A_WINDOW = 5  # for the usual beam search


class Pools(Caches):
    """The audio pool is (slots, layers, 2, heads, frames, 64), with a slot for each open window.

    The text pool is (1 + rows * positions, layers, 2 * state). Every row has room for the decoder's
    whole context, so a search needs no allocation of its own.
    """

    def __init__(
        self,
        layout: CacheLayout,
        *,
        max_windows: int,
        max_rows: int,
        positions: int,
        vocabulary: int,
        on_move: Callable[[], None],
    ) -> None:
        super().__init__(layout)
        self._max_windows, self._max_rows, self._positions = max_windows, max_rows, positions
        self._on_move = on_move
        self._banned = torch.zeros(
            bucket(max_rows), vocabulary, dtype=torch.bool, device=layout.device
        )
        self.release()

    def cross_caches(self, n_windows: int) -> list[Tensor]:
        slots = list(islice((slot for slot in count() if slot not in self._taken), n_windows))
        self._grow(self._audio, _size_for(slots[-1] + 1, self._max_windows, self._ceiling))
        self._taken.update(slots)
        return [self._audio[slot] for slot in slots]

    def address(self, cross_cache: Tensor) -> int:
        return slot_of(cross_cache)

    def free(self, cross_cache: Tensor) -> None:
        self._taken.discard(slot_of(cross_cache))

    def self_cache(self, width: int, positions: int) -> None:
        return None

    def batch(self, members: Sequence[Member], rows: Rows, *, prefill: bool, reach: int) -> Batch:
        if searching := [member.rows[-1] for member in members if member.rules]:
            needed = max(*searching, min(_ROWS_A_WINDOW, self._max_rows))
            size = _size_for(needed, self._max_rows, _ROWS_A_WINDOW * self._ceiling)
            self._grow(self._text, 1 + size * self._positions)
        pooled = Pooled(self._audio, self._text, self._banned, self._positions)
        return SeatedBatch(members, rows, pooled, prefill=prefill, reach=reach)

    def release(self, ceiling: int | None = None) -> None:
        layout, self._ceiling = self.layout, ceiling or self._max_windows
        shape = (0, layout.layers, 2, layout.heads, layout.frames, HEAD_SIZE)
        self._audio = torch.empty(shape, dtype=layout.dtype, device=layout.device)
        self._text = self._audio.new_zeros(1, layout.layers, 2 * layout.heads * HEAD_SIZE)
        self._taken: set[int] = set()
        self._on_move()

    def _grow(self, pool: Tensor, size: int) -> None:
        if size > len(pool):
            self._on_move()
            empty_cache(pool.device)  # scratch memory makes room for the second copy
            pool.resize_(size, *pool.shape[1:])
            empty_cache(pool.device)


def _size_for(needed: int, most: int, ceiling: int) -> int:
    """The smallest that holds `needed`, of `most`, a quarter of it and so on, and `ceiling`."""
    size = max(most, needed)
    while size // GROWTH >= needed:
        size //= GROWTH
    return min(size, ceiling) if ceiling >= needed else size
