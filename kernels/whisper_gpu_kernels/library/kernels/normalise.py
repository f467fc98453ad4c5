"""Softmax and layer norm, which both rescale a line by a summary of it.

A line that fits in a program's registers is read once. A longer one is read twice by one program,
the second time mostly from L2. Lines that are long and few are summarised by the reduction's
kernel, and then rescaled in parts.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...fused.common import LOG2_E, norm_scale
from ...fused.launcher import Launcher
from . import tiles
from .lines import arrange, elements, heads, known_lines, known_views, read_sum, share, tile_at
from .reduction import reduce_into, summarise_part
from .summaries import N_NUMBERS, log1p, merge, summarise


@triton.jit
def rescale(values, summary, affine, places, length, OP: tl.constexpr, AXIS: tl.constexpr):
    if OP == "smooth_softmax":
        zeros = tl.zeros_like(summary[0])
        summary = merge(summary, (zeros, zeros), "exp")
    summary = [tl.expand_dims(number, AXIS) for number in summary]
    if OP == "layer_norm":
        count, pivot, total, squares = summary
        weight, bias, eps = affine
        start, steps = places
        values = (values - pivot - total / count) * norm_scale(total, squares, count, eps)
        if weight is not None:
            values *= tl.load(weight + start + steps, steps < length).to(tl.float32)
        if bias is not None:
            values += tl.load(bias + start + steps, steps < length).to(tl.float32)
    else:
        peak, rest = summary
        rest += peak - peak  # As in torch, an infinite peak makes the whole line NaN.
        if OP == "log_softmax":
            values = values - peak - log1p(rest)
        else:
            values = tl.exp2((values - peak) * LOG2_E) * (1 / (1 + rest))
    return values


@triton.jit
def normalise_kernel(
    lines,
    terms,
    outs,
    summaries,
    weight,
    bias,
    eps,
    OP: tl.constexpr,
    KIND: tl.constexpr,
    ONE_TILE: tl.constexpr,
    TILE: tl.constexpr,
):
    lines, terms, outs = known_lines(lines), known_views(terms), known_views(outs)
    index, _, start, end = share(lines, TILE)
    if ONE_TILE:
        places, count, inside = tile_at(lines, index, tl.zeros_like(start), TILE)
        values = read_sum(terms, lines, index, places, inside, TILE)
        summary = summarise(values, inside, count, KIND, TILE.axis)
        values = rescale(values, summary, (weight, bias, eps), places, count, OP, TILE.axis)
        tl.store(elements(outs[0], lines, index, places, TILE), values, inside)
    else:
        if len(summaries) == 0:
            summary = summarise_part(terms, lines, index, start, end, KIND, None, TILE)
        else:
            exists = index < lines.n_lines
            summary = [
                tl.load(heads(view, lines, index), exists) for view in known_views(summaries)
            ]
        # Backwards, since what was read last is the likeliest to be cached.
        for tile in range(tl.cdiv(end - start, TILE.length), 0, -1):
            places, count, inside = tile_at(lines, index, start + (tile - 1) * TILE.length, TILE)
            values = read_sum(terms, lines, index, places, inside, TILE)
            values = rescale(values, summary, (weight, bias, eps), places, count, OP, TILE.axis)
            tl.store(elements(outs[0], lines, index, places, TILE), values, inside)


def softmax(gpu: Launcher, x: Tensor, op: str, out: Tensor) -> None:
    _normalise(gpu, op, "exp", [x], out)


def layer_norm(
    gpu: Launcher,
    terms: Sequence[Tensor],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    out: Tensor,
) -> None:
    weight, bias = (None if each is None else each.contiguous() for each in (weight, bias))
    _normalise(gpu, "layer_norm", "moments", terms, out, (weight, bias, eps))


def _normalise(
    gpu: Launcher,
    op: str,
    kind: str,
    terms: Sequence[Tensor],
    out: Tensor,
    affine: tuple[Tensor | None, Tensor | None, float | None] = (None, None, None),
) -> None:
    tile, n_parts = tiles.for_normalising(gpu.target, terms[0])
    summaries = []
    if n_parts > 1:
        shape = out.shape[:-1]
        summaries = [out.new_empty(shape, dtype=torch.float32) for _ in range(N_NUMBERS[kind])]
        reduce_into(gpu, terms, summaries, kind)
    summaries = [summary.unsqueeze(-1) for summary in summaries]
    grid, lines, views = arrange(tile, n_parts, terms, [out], summaries)
    gpu.launch(
        normalise_kernel,
        grid,
        *(lines, *views, *affine),
        OP=op,
        KIND=kind,
        ONE_TILE=out.shape[-1] <= tile.length,
        TILE=tile,
        num_warps=tile.warps,
    )
