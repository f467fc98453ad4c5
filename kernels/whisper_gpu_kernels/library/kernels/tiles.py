"""The tile for each kernel, by rule. The figures come from sweeps on an H100."""

from math import inf, prod
from typing import NamedTuple

from torch import Tensor
from triton import cdiv, next_power_of_2

from ...target import Target

VECTOR_BYTES = 16
SHORTEST_PEELED = 256  # elements. Under that, the edges cost more than narrow loads do


class LineTile(NamedTuple):
    lines: int
    length: int
    axis: int  # of the tile, along which its lines run. The denser way in memory is axis 1
    warps: int
    ragged: bool  # the lines lie side by side, in runs with no alignment
    peel: int  # the elements in a vector if lines are peeled, and else 0
    registers: int | None  # a limit for each thread
    evict: str

    def count(self, length: int) -> int:
        """The tiles along a line. Even an empty one has a tile."""
        return max(cdiv(_body(length, self.peel), self.length), 1)


class TileBudget(NamedTuple):
    """What a program takes at a time."""

    warps: int
    per_thread: int  # elements
    run: int = 1  # bytes across lines that lie side by side in memory
    evict: str = ""  # the cache policy for a second read, and for what it writes


# For lines that are dense in memory, and for lines that lie side by side.
ELEMENTWISE = TileBudget(4, 16), TileBudget(4, 32, run=128)
REDUCING = TileBudget(1, 32), TileBudget(1, 64, run=128)
COMBINING = TileBudget(16, 8), TileBudget(16, 8, run=64)
ONE_READ = TileBudget(1, 32), TileBudget(4, 32, run=64)
TWO_READS = TileBudget(16, 32, evict="evict_first"), TileBudget(8, 32, run=128)

MAX_WARPS = 16
MAX_TILE = 8192  # elements, for lines that are read once
PROGRAMS_PER_MULTIPROCESSOR = 32  # over a whole launch, so that the last ones end together


def for_elementwise(x: Tensor) -> tuple[LineTile, int]:
    """Like the next two, this gives the tile and the number of parts that a line is cut into."""
    tile = _line_tile(x, ELEMENTWISE)
    return tile, tile.count(x.shape[-1])


def for_reduction(target: Target, x: Tensor, combining: bool) -> tuple[LineTile, int]:
    """There are enough parts to fill the GPU, and each has a tile."""
    tile = _line_tile(x, COMBINING if combining else REDUCING)
    wanted = cdiv(PROGRAMS_PER_MULTIPROCESSOR * target.multiprocessors, _n_groups(x, tile))
    n_tiles = tile.count(x.shape[-1])
    return tile, cdiv(n_tiles, cdiv(n_tiles, wanted))


def for_normalising(target: Target, x: Tensor) -> tuple[LineTile, int]:
    tile = _line_tile(x, ONE_READ, whole=True)
    if tile.lines * tile.length <= MAX_TILE:
        return tile, 1
    tile = _line_tile(x, TWO_READS)
    if _n_groups(x, tile) >= 2 * target.multiprocessors:
        return tile, 1
    return for_elementwise(x)


def _line_tile(x: Tensor, budgets: tuple[TileBudget, TileBudget], whole: bool = False) -> LineTile:
    *leading, length = x.shape
    step = x.stride(-1)
    strides = [stride for size, stride in zip(leading, x.stride(), strict=False) if size > 1]
    # A line that repeats one element has no way through memory of its own.
    side_by_side = any(0 < stride < (step if step and length > 1 else inf) for stride in strides)
    aligned = x.data_ptr() % VECTOR_BYTES == 0 and all(n % 4 == 0 for n in (length, *strides))
    peeled = step == 1 and length >= SHORTEST_PEELED and not aligned
    peel = VECTOR_BYTES // x.element_size() if peeled else 0

    budget = budgets[side_by_side]
    area = 32 * budget.warps * budget.per_thread
    all_lines, length = _fit(prod(leading)), _fit(_body(length, peel))
    lines = min(all_lines, cdiv(budget.run, x.element_size()))
    if not whole:
        length = min(length, area // lines)
    lines = min(all_lines, max(lines, area // length))
    warps = min(cdiv(lines * length, 32 * budget.per_thread), MAX_WARPS)
    # Two programs must fit on a multiprocessor, so that one loads while the other computes.
    registers = 64 if warps >= 16 and lines * length <= 1024 * warps and not side_by_side else None
    ragged = side_by_side and step % 4 != 0
    axis = 0 if side_by_side else 1
    return LineTile(lines, length, axis, warps, ragged, peel, registers, budget.evict)


def _body(length: int, peel: int) -> int:
    """The most that is left of a line once it is peeled."""
    return length - length % peel if peel else length


def _n_groups(x: Tensor, tile: LineTile) -> int:
    return max(cdiv(prod(x.shape[:-1]), tile.lines), 1)


def _fit(size: int) -> int:
    return next_power_of_2(max(size, 1))


class GatherTile(NamedTuple):
    """For kernels that number their work in one dimension."""

    size: int
    warps: int
    # Threads take 16-byte runs if they can. A filter's shifts along a row misalign such runs, and
    # then each of a warp's loads touches many cache lines. This gives threads single elements.
    interleaved: bool
    rows: int = 1  # of a depthwise convolution's outputs, that a thread computes together


IM2COL = GatherTile(size=512, warps=4, interleaved=True)
COL2IM = GatherTile(size=512, warps=4, interleaved=True)
DEPTHWISE = GatherTile(size=128, warps=4, interleaved=True, rows=8)
DEPTHWISE_CHANNELS_LAST = GatherTile(size=512, warps=4, interleaved=False, rows=8)


def for_depthwise(out: Tensor, channels_last: bool) -> GatherTile:
    """The rows are shared evenly between strips."""
    tile = DEPTHWISE_CHANNELS_LAST if channels_last else DEPTHWISE
    return tile._replace(rows=cdiv(out.shape[2], cdiv(out.shape[2], tile.rows)))


class ProductTile(NamedTuple):
    pixels: int
    outputs: int
    step: int
    warps: int
    stages: int


CONV = ProductTile(pixels=128, outputs=128, step=64, warps=4, stages=3)
CONV_OFF_HOPPER = CONV._replace(outputs=64)  # whose operands need registers too
CONV_FLOAT32 = ProductTile(pixels=128, outputs=64, step=16, warps=4, stages=3)


def for_conv(target: Target, weight: Tensor) -> ProductTile:
    """No side of a matrix product is under 16."""
    tile = CONV if target.is_hopper else CONV_OFF_HOPPER
    tile = CONV_FLOAT32 if weight.element_size() == 4 else tile
    return tile._replace(
        outputs=min(tile.outputs, max(_fit(len(weight)), 16)),
        step=min(tile.step, max(_fit(weight[0].numel()), 16)),
    )
