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
from .lines import (
    arrange,
    bodies_of,
    body_spot,
    edge_spot,
    elements,
    extent_of,
    locate,
    read_sum,
    share,
)
from .reduction import reduce_into, summarise_part
from .summaries import N_NUMBERS, log1p, merge, summarise


@triton.jit
def rescale(values, spot, skip, summary, affine, OP: tl.constexpr, TILE: tl.constexpr):
    """`skip` is how far along its lines the tile's `spot` counts from."""
    if OP == "smooth_softmax":
        zeros = tl.zeros_like(summary[0])
        summary = merge(summary, (zeros, zeros), "exp")
    summary = [tl.expand_dims(number, TILE.axis) for number in summary]
    if OP == "layer_norm":
        count, pivot, total, squares = summary
        weight, bias, eps = affine
        values = (values - pivot - total / count) * norm_scale(total, squares, count, eps)
        if weight is not None:
            values *= tl.load(weight + skip + spot.start + spot.steps, spot.within).to(tl.float32)
        if bias is not None:
            values += tl.load(bias + skip + spot.start + spot.steps, spot.within).to(tl.float32)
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
    index, exists, part, first, end = share(lines, TILE)
    x, out = locate(terms, lines, index, TILE), locate(outs, lines, index, TILE)
    extent = extent_of(x, lines, exists, TILE)
    x_body, out_body = bodies_of(x, terms, extent, TILE), bodies_of(out, outs, extent, TILE)
    skip = extent.skip[:, None] if TILE.peel > 0 else 0
    if TILE.peel > 0:
        edges = edge_spot(extent, part, TILE)
        ends = read_sum(x, edges, TILE)

    if ONE_TILE:
        spot = body_spot(extent, 0, TILE)
        values = read_sum(x_body, spot, TILE)
        summary = summarise(values, spot.inside, spot.count, KIND, TILE.axis)
        if TILE.peel > 0:
            summary = merge(summary, summarise(ends, edges.inside, edges.count, KIND, 1), KIND)
        values = rescale(values, spot, skip, summary, (weight, bias, eps), OP, TILE)
        tl.store(elements(out_body[0], spot, TILE), values, spot.inside)
    else:
        if len(summaries) == 0:
            summary = summarise_part(x, x_body, extent, first, end, KIND, None, TILE)
        else:
            summary = [tl.load(one[0], exists) for one in locate(summaries, lines, index, TILE)]
        # What was read last is the likeliest to be cached, and what is done with leaves first.
        EVICT: tl.constexpr = TILE.evict
        for done in range(end - first):
            spot = body_spot(extent, end - 1 - done, TILE)
            values = read_sum(x_body, spot, TILE, EVICT)
            values = rescale(values, spot, skip, summary, (weight, bias, eps), OP, TILE)
            tl.store(elements(out_body[0], spot, TILE), values, spot.inside, eviction_policy=EVICT)

    if TILE.peel > 0:
        ends = rescale(ends, edges, 0, summary, (weight, bias, eps), OP, TILE)
        tl.store(elements(out[0], edges, TILE), ends, edges.inside)


def softmax(gpu: Launcher, x: Tensor, op: str, out: Tensor) -> None:
    _normalise(gpu, op, "exact_exp" if op == "log_softmax" else "exp", [x], out)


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
        ONE_TILE=lines.n_tiles == 1,
        TILE=tile,
        num_warps=tile.warps,
        maxnreg=tile.registers,
    )
