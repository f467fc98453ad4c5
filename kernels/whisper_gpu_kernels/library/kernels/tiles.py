"""The tile for each kernel, by rule. The figures come from sweeps on an H100."""

from math import prod
from typing import NamedTuple

from torch import Tensor
from triton import cdiv, next_power_of_2

from ...fused.target import Target


class LineTile(NamedTuple):
    lines: int
    length: int
    axis: int  # of the tile, along which its lines run. The denser way in memory is axis 1
    warps: int
    ragged: bool  # the lines lie side by side, in runs with no alignment


class Budget(NamedTuple):
    """What a program takes at a time."""

    warps: int
    per_thread: int  # elements
    run: int = 1  # bytes across lines that lie side by side in memory


# For lines that are dense in memory, and for lines that lie side by side.
ELEMENTWISE = Budget(4, 16), Budget(4, 32, run=128)
REDUCING = Budget(4, 64), Budget(4, 64, run=128)
ONE_READ = Budget(1, 32), Budget(4, 32, run=64)
TWO_READS = Budget(16, 32), Budget(8, 32, run=128)

MAX_WARPS = 16
MAX_TILE = 32768  # elements: half of a multiprocessor's registers
PROGRAMS_PER_MULTIPROCESSOR = 32  # over a whole launch, so that the last ones end together


def for_elementwise(x: Tensor) -> tuple[LineTile, int]:
    """Like the next two, this gives the tile and the number of parts that a line is cut into."""
    tile = _line_tile(x, ELEMENTWISE)
    return tile, _n_tiles(x, tile)


def for_reduction(target: Target, x: Tensor) -> tuple[LineTile, int]:
    tile = _line_tile(x, REDUCING)
    return tile, _n_parts(target, x, tile)


def for_normalising(target: Target, x: Tensor) -> tuple[LineTile, int]:
    tile = _line_tile(x, ONE_READ, whole=True)
    if tile.lines * tile.length <= MAX_TILE:
        return tile, 1
    tile = _line_tile(x, TWO_READS)
    if _n_groups(x, tile) >= 2 * target.multiprocessors:
        return tile, 1
    return for_elementwise(x)


def _line_tile(x: Tensor, budgets: tuple[Budget, Budget], whole: bool = False) -> LineTile:
    gaps = [stride if stride and size > 1 else None for size, stride in _axes(x)]
    side_by_side = any(gap and (gaps[-1] is None or gap < gaps[-1]) for gap in gaps[:-1])
    budget = budgets[side_by_side]
    area = 32 * budget.warps * budget.per_thread
    all_lines, length = _fit(prod(x.shape[:-1])), _fit(x.shape[-1])
    lines = min(all_lines, cdiv(budget.run, x.element_size()))
    if not whole:
        length = min(length, area // lines)
    lines = min(all_lines, max(lines, area // length))
    warps = min(cdiv(lines * length, 32 * budget.per_thread), MAX_WARPS)
    ragged = side_by_side and x.stride(-1) % 4 != 0
    return LineTile(lines, length, 0 if side_by_side else 1, warps, ragged)


def _axes(x: Tensor) -> list[tuple[int, int]]:
    return list(zip(x.shape, x.stride(), strict=True))


def _n_groups(x: Tensor, tile: LineTile) -> int:
    return max(cdiv(prod(x.shape[:-1]), tile.lines), 1)


def _n_tiles(x: Tensor, tile: LineTile) -> int:
    return max(cdiv(x.shape[-1], tile.length), 1)


def _n_parts(target: Target, x: Tensor, tile: LineTile) -> int:
    """Enough to fill the GPU, and none of them empty."""
    wanted = cdiv(PROGRAMS_PER_MULTIPROCESSOR * target.multiprocessors, _n_groups(x, tile))
    return cdiv(_n_tiles(x, tile), cdiv(_n_tiles(x, tile), wanted))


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
    columns: int = 1


IM2COL = GatherTile(size=512, warps=4, interleaved=True)
COL2IM = GatherTile(size=512, warps=4, interleaved=True)
DEPTHWISE = GatherTile(size=256, warps=4, interleaved=True, rows=8)
DEPTHWISE_CHANNELS_LAST = GatherTile(size=512, warps=4, interleaved=False, rows=4, columns=2)


def for_depthwise(out: Tensor, channels_last: bool) -> GatherTile:
    """The rows are shared evenly between patches."""
    tile = DEPTHWISE_CHANNELS_LAST if channels_last else DEPTHWISE
    return tile._replace(rows=cdiv(out.shape[2], cdiv(out.shape[2], tile.rows)))


class ProductTile(NamedTuple):
    pixels: int
    outputs: int
    step: int
    warps: int
    stages: int


CONV = ProductTile(pixels=128, outputs=128, step=64, warps=4, stages=3)
CONV_FLOAT32 = ProductTile(pixels=64, outputs=64, step=16, warps=4, stages=3)


def for_conv(weight: Tensor) -> ProductTile:
    """No side of a matrix product is under 16."""
    tile = CONV_FLOAT32 if weight.element_size() == 4 else CONV
    return tile._replace(
        outputs=min(tile.outputs, max(_fit(len(weight)), 16)),
        step=min(tile.step, max(_fit(weight[0].numel()), 16)),
    )
