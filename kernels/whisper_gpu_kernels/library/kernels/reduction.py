"""Reductions, in one read of the input.

Lines that are too few to fill the GPU are cut into parts, whose summaries a further launch
combines. So are several axes that memory does not hold as one. There are no atomics, so a result
is the same on every run.
"""

from collections.abc import Sequence
from math import prod

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...fused.launcher import Launcher
from . import tiles
from .lines import (
    arrange,
    bodies_of,
    body_spot,
    edge_spot,
    elements,
    extent_of,
    locate,
    merged_axes,
    read_sum,
    share,
)
from .summaries import N_NUMBERS, combine, merge, summarise

# Each operation's summary, and what it does to an element first and to the summary last.
STEPS: dict[str, tuple[str, str | None, str | None]] = {
    "l1": ("sum", "abs", None),
    "l2": ("sum", "square", "sqrt"),
    "log_sum": ("sum", None, "log"),
    "log_sum_exp": ("exp", None, "log_sum_exp"),
    "max": ("max", None, None),
    "mean": ("sum", None, "divide"),
    "min": ("min", None, None),
    "min_max": ("min_max", None, None),
    "prod": ("prod", None, None),
    "sum": ("sum", None, None),
    "sum_square": ("sum", "square", None),
}


@triton.jit
def summarise_tile(x, spot, KIND: tl.constexpr, FIRST: tl.constexpr, TILE: tl.constexpr):
    """`x` holds tensors to add up or, if FIRST is "combine", the numbers of summaries."""
    if FIRST == "combine":
        parts = [tl.load(elements(one, spot, TILE), spot.inside) for one in x]
        summary = combine(parts, spot.inside, KIND, TILE.axis)
    else:
        values = read_sum(x, spot, TILE)
        if FIRST == "abs":
            values = tl.abs(values)
        elif FIRST == "square":
            values *= values
        summary = summarise(values, spot.inside, spot.count, KIND, TILE.axis)
    return summary


@triton.jit
def summarise_part(
    x, body, extent, first, end, KIND: tl.constexpr, FIRST: tl.constexpr, TILE: tl.constexpr
):
    """Of a range of tiles. The edges go with the first tile."""
    if TILE.peel > 0:  # Read later, they would make the compiler lay out the large tile like them.
        edges = summarise_tile(x, edge_spot(extent, first, TILE), KIND, FIRST, TILE)
    summary = summarise_tile(body, body_spot(extent, first, TILE), KIND, FIRST, TILE)
    if TILE.peel > 0:
        summary = merge(summary, edges, KIND)
    for tile in range(first + 1, end):
        more = summarise_tile(body, body_spot(extent, tile, TILE), KIND, FIRST, TILE)
        summary = merge(summary, more, KIND)
    return summary


@triton.jit
def reduce_kernel(
    lines,
    inputs,
    outs,
    count,
    KIND: tl.constexpr,
    FIRST: tl.constexpr,
    LAST: tl.constexpr,
    TILE: tl.constexpr,
):
    index, exists, part, first, end = share(lines, TILE)
    x, out = locate(inputs, lines, index, TILE), locate(outs, lines, index, TILE)
    extent = extent_of(x, lines, exists, TILE)
    body = bodies_of(x, inputs, extent, TILE)
    results = summarise_part(x, body, extent, first, end, KIND, FIRST, TILE)
    if LAST == "sqrt":
        results = (tl.sqrt_rn(results[0]),)
    elif LAST == "log":
        results = (tl.log(results[0]),)
    elif LAST == "divide":
        results = (results[0] / count,)
    elif LAST == "log_sum_exp":
        results = (results[0] + tl.log(1 + results[1]),)
    for each in tl.static_range(len(out)):
        pointers, step = out[each]
        tl.store(pointers + part.to(tl.int64) * step, results[each], exists)


def reduce(gpu: Launcher, x: Tensor, op: str, outs: Sequence[Tensor]) -> None:
    kept = outs[0].dim()
    # The longest axis goes first, as it leaves the fewest summaries.
    sizes, strides = zip(*sorted(merged_axes([x], range(kept, x.dim()))), strict=True)
    if 0 in sizes:
        sizes, strides = (0,), (1,)
    lines = x.as_strided((*x.shape[:kept], *sizes), (*x.stride()[:kept], *strides))
    reduce_into(gpu, [lines], outs, *STEPS[op], count=prod(sizes))


def reduce_into(
    gpu: Launcher,
    inputs: Sequence[Tensor],
    outs: Sequence[Tensor],
    kind: str,
    first: str | None = None,
    last: str | None = None,
    count: int = 1,
) -> None:
    """Reduce the last axes of `inputs`: those that `outs` lack."""
    x, kept = inputs[0], outs[0].shape
    tile, n_parts = tiles.for_reduction(gpu.target, x, combining=first == "combine")

    def launch(results: Sequence[Tensor], last: str | None) -> None:
        grid, lines, views = arrange(tile, n_parts, inputs, results)
        constants = {"KIND": kind, "FIRST": first, "LAST": last, "TILE": tile}
        gpu.launch(
            reduce_kernel, grid, lines, *views, float(count), **constants, num_warps=tile.warps
        )

    remaining = (*x.shape[len(kept) : -1], n_parts)
    if remaining == (1,):
        launch([out.unsqueeze(-1) for out in outs], last)
        return
    # The kept axes are the densest, so that a program's lines are stored side by side.
    parts = [
        x.new_empty((*remaining, *kept), dtype=torch.float32) for _ in range(N_NUMBERS.get(kind, 1))
    ]
    front, back = list(range(len(remaining))), list(range(-len(remaining), 0))
    launch([part.movedim(front, back) for part in parts], None)
    parts = [part.flatten(0, front[-1]).movedim(0, -1) for part in parts]
    reduce_into(gpu, parts, outs, kind, "combine", last, count)
