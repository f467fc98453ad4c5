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
    elements,
    heads,
    known_lines,
    known_views,
    merged_axes,
    read_sum,
    share,
    tile_at,
)
from .summaries import N_NUMBERS, combine, log1p, merge, summarise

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
def summarise_tile(
    inputs, lines, index, start, KIND: tl.constexpr, FIRST: tl.constexpr, TILE: tl.constexpr
):
    places, count, inside = tile_at(lines, index, start, TILE)
    if FIRST == "combine":
        parts = [tl.load(elements(view, lines, index, places, TILE), inside) for view in inputs]
        summary = combine(parts, inside, KIND, TILE.axis)
    else:
        values = read_sum(inputs, lines, index, places, inside, TILE)
        if FIRST == "abs":
            values = tl.abs(values)
        elif FIRST == "square":
            values *= values
        summary = summarise(values, inside, count, KIND, TILE.axis)
    return summary


@triton.jit
def summarise_part(
    inputs, lines, index, start, end, KIND: tl.constexpr, FIRST: tl.constexpr, TILE: tl.constexpr
):
    """`inputs` are tensors to add up or, if FIRST is "combine", the numbers of summaries."""
    summary = summarise_tile(inputs, lines, index, start, KIND, FIRST, TILE)
    for at in range(start + TILE.length, end, TILE.length):
        summary = merge(summary, summarise_tile(inputs, lines, index, at, KIND, FIRST, TILE), KIND)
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
    lines, inputs, outs = known_lines(lines), known_views(inputs), known_views(outs)
    index, part, start, end = share(lines, TILE)
    results = summarise_part(inputs, lines, index, start, end, KIND, FIRST, TILE)
    if LAST == "sqrt":
        results = (tl.sqrt_rn(results[0]),)
    elif LAST == "log":
        results = (tl.log(results[0]),)
    elif LAST == "divide":
        results = (results[0] / count,)
    elif LAST == "log_sum_exp":
        results = (results[0] + log1p(results[1]),)
    for each in tl.static_range(len(outs)):
        at = heads(outs[each], lines, index) + part * outs[each].step
        tl.store(at, results[each], index < lines.n_lines)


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
    tile, n_parts = tiles.for_reduction(gpu.target, x)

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
    parts = [x.new_empty((*remaining, *kept), dtype=torch.float32) for _ in range(N_NUMBERS[kind])]
    front, back = list(range(len(remaining))), list(range(-len(remaining), 0))
    launch([part.movedim(front, back) for part in parts], None)
    parts = [part.flatten(0, front[-1]).movedim(0, -1) for part in parts]
    reduce_into(gpu, parts, outs, kind, "combine", last, count)
