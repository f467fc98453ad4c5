"""What one decoder pass works on, as Python objects and as tables that kernels read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .rows import IDLE_ROW, MAX_POSITIONS, Rows

TILE = 16  # queries that share one read of a window's cross-attention cache
STEPPING = -1  # in `Queries.position`: the row itself knows


class Vocabulary(NamedTuple):
    size: int
    blank: int
    eot: int
    timestamp_begin: int


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a search chooses its tokens."""

    banned: Tensor  # (vocabulary,) bool
    suppress_blank: bool
    timestamps: bool
    max_first_timestamp: int  # a token id
    temperature: float
    seed: int
    beams: int  # rows that compete with each other; 1 when each goes its own way
    max_finished: int  # competing rows stop once this many hypotheses have ended
    last_position: int  # or once this position is sampled

    def noise_key(self, beam: int) -> int:
        """31 bits that stand for the seed and the row in every random draw."""
        return hash((self.seed, beam)) & 0x7FFFFFFF  # tuples of integers hash the same in every run


class Queries(NamedTuple):
    """A column of int64 for each field, with an entry for each token that the pass feeds."""

    row: Tensor
    position: Tensor
    beam: Tensor
    self_cache: Tensor  # an address, or 0 to keep nothing
    width: Tensor
    capacity: Tensor  # positions in that cache
    prompt_length: Tensor
    # `Rules`, which only a step reads
    banned: Tensor
    suppress_blank: Tensor
    timestamps: Tensor
    max_first_timestamp: Tensor
    temperature: Tensor  # the bits of a float32
    noise_key: Tensor
    beams: Tensor
    max_finished: Tensor
    last_position: Tensor


class Tiles(NamedTuple):
    """Runs of at most `TILE` queries that attend to the same window."""

    first: Tensor
    length: Tensor
    cross_cache: Tensor  # an address


@dataclass(frozen=True, eq=False)
class Member:
    """One search's share of a batch. Without `rules` it can only be prefilled."""

    rows: tuple[int, ...]
    prompt_length: int
    cross_cache: Tensor
    self_cache: Tensor | None = None
    rules: Rules | None = None

    @cached_property
    def step_entries(self) -> np.ndarray:
        """(rows, fields of `Queries`)"""
        rules = self.rules
        assert rules is not None
        temperature = int(np.float32(rules.temperature).view(np.int32))
        entries = [
            (
                *self._place(beam, STEPPING),
                rules.banned.data_ptr(),
                rules.suppress_blank,
                rules.timestamps,
                rules.max_first_timestamp,
                temperature,
                rules.noise_key(beam),
                rules.beams,
                rules.max_finished,
                rules.last_position,
            )
            for beam in range(len(self.rows))
        ]
        return np.array(entries, dtype=np.int64)

    @property
    def prefill_entries(self) -> np.ndarray:
        """(prompt length, fields of `Queries`). The first row reads the prompt for all."""
        place = self._place(beam=0, position=0)
        entries = np.zeros((self.prompt_length, len(Queries._fields)), dtype=np.int64)
        entries[:, : len(place)] = place
        entries[:, Queries._fields.index("position")] = np.arange(self.prompt_length)
        return entries

    def _place(self, beam: int, position: int) -> tuple[int, ...]:
        cache = self.self_cache
        address, capacity = (0, 0) if cache is None else (cache.data_ptr(), cache.shape[-2])
        width = len(self.rows)
        return self.rows[beam], position, beam, address, width, capacity, self.prompt_length


class AlignedText(NamedTuple):
    """One member of a prefill: some tokens to skip, those to be timed, and end-of-text."""

    cross_cache: Tensor
    queries: slice
    skipped: int
    frames: int  # encoder frames of real audio


class BatchShape(NamedTuple):
    """All that decides which kernels a pass launches, and on what grids."""

    queries: int
    tiles: int
    beams: int  # the most rows that compete in one search
    seating: Hashable = None  # what else the torch path needs: see `batched.seating`


def bucket(count: int) -> int:
    """The batch size that `count` is padded to, so that a few graphs serve every size."""
    grain = 1 if count <= 8 else 16 if count <= 64 else 32
    return -(-count // grain) * grain


class Batch:
    """A prefill feeds each member its prompt; a step feeds each row its latest token."""

    reach = MAX_POSITIONS  # a step may be repeated until some row has fed this many positions

    def __init__(self, members: Sequence[Member], rows: Rows, *, prefill: bool) -> None:
        self.members = members
        self.rows = rows
        self.prefill = prefill
        self.frames = members[0].cross_cache.shape[-2]
        counts = [member.prompt_length if prefill else len(member.rows) for member in members]
        ends = accumulate(counts)
        self.spans = [slice(end - count, end) for count, end in zip(counts, ends, strict=True)]
        self._tiles = [
            (first, min(TILE, span.stop - first), member.cross_cache.data_ptr())
            for member, span in zip(members, self.spans, strict=True)
            for first in range(span.start, span.stop, TILE)
        ]
        beams = max(member.rules.beams if member.rules else 1 for member in members)
        self.shape = BatchShape(sum(counts), len(self._tiles), beams)

    def padded_shape(self) -> BatchShape:
        shape = self.shape
        return shape._replace(queries=bucket(shape.queries), tiles=bucket(shape.tiles))

    def bind(self, shape: BatchShape, table: Tensor) -> None:
        """Have kernels run at `shape` and read `table`, a device copy of `self.table(shape)`."""
        self.shape = shape
        columns = table.unbind()
        self.queries = Queries(*columns[: len(Queries._fields)])
        self.tiles = Tiles(*columns[len(Queries._fields) :])

    def table(self, shape: BatchShape) -> Tensor:
        """`Queries` above `Tiles`, on the host, padded to `shape` with entries that do nothing."""
        entries = np.concatenate(
            [each.prefill_entries if self.prefill else each.step_entries for each in self.members]
        )
        fields = entries.shape[1]
        # An even length aligns every column to 16 bytes; Triton would recompile for any other.
        length = shape.queries + shape.queries % 2
        table = np.zeros((fields + len(Tiles._fields), length), dtype=np.int64)
        table[Queries._fields.index("row")] = IDLE_ROW
        table[:fields, : len(entries)] = entries.T
        table[fields:, : len(self._tiles)] = np.array(self._tiles).T
        return torch.from_numpy(table)
