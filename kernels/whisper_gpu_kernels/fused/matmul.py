"""A linear layer on a batch of rows: too few tiles to fill a GPU, unless the inputs are split too."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .common import arrives_last, await_inputs, dot, gelu, norm_scale, release_next
from .launcher import Launcher


class MatmulTile(NamedTuple):
    rows: int
    outputs: int
    inputs: int
    warps: int
    stages: int
    splits: int = 1  # programs that share the inputs of one tile
    prefetch: bool = True


@triton.jit
def prefetch(pointers, wanted):
    """Ask for the 128 bytes at each pointer to be brought into L2."""
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p prefetch.global.L2 [$1]; } // $0",
        "=r,l,r",
        [pointers, wanted.to(tl.int32)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit(do_not_specialize=["n_rows"])
def matmul_kernel(
    x,
    weight,
    bias,
    out,
    partials,
    arrivals,
    n_rows,
    n_outputs,
    INPUTS: tl.constexpr,
    NORMALIZE: tl.constexpr,
    GELU: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    STEP: tl.constexpr,
    SPLITS: tl.constexpr,
    PREFETCH: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    release_next(OVERLAP)
    SHARE: tl.constexpr = INPUTS // SPLITS
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    outputs = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    split = tl.program_id(2)
    inside = outputs < n_outputs
    x += rows[:, None] * INPUTS + split * SHARE
    weight += outputs[:, None] * INPUTS + split * SHARE
    if OVERLAP and PREFETCH:
        if tl.program_id(0) == 0:
            for start in tl.static_range(0, SHARE, 512):
                lines = start + tl.arange(0, 8)[None, :] * 64
                prefetch(weight + lines, inside[:, None] & (lines < SHARE))
    shift = (
        0.0 if bias is None else tl.load(bias + outputs[None, :], inside[None, :]).to(tl.float32)
    )

    await_inputs(OVERLAP)
    y = tl.zeros((ROWS, OUTPUTS), tl.float32)
    total, squares = tl.zeros((ROWS, STEP), tl.float32), tl.zeros((ROWS, STEP), tl.float32)
    for start in range(0, SHARE, STEP):
        inputs = start + tl.arange(0, STEP)[None, :]
        present = True if SHARE % STEP == 0 else inputs < SHARE
        values = tl.load(x + inputs, (rows[:, None] < n_rows) & present, 0.0)
        y = dot(values, tl.load(weight + inputs, inside[:, None] & present, 0.0).T, y)
        if NORMALIZE:
            total += values
            squares += values.to(tl.float32) * values
    if NORMALIZE:
        tl.static_assert(SPLITS == 1)
        y *= norm_scale(tl.sum(total, 1), tl.sum(squares, 1), INPUTS)[:, None]

    at = rows[:, None] * n_outputs + outputs[None, :]
    wanted = (rows[:, None] < n_rows) & inside[None, :]
    if SPLITS > 1:
        tl.store(partials + split * n_rows * n_outputs + at, y, wanted)
        tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        if not arrives_last(arrivals + tile, SPLITS):
            return
        y = tl.zeros((ROWS, OUTPUTS), tl.float32)
        for each in tl.static_range(SPLITS):  # in a fixed order, so that results repeat exactly
            y += tl.load(partials + each * n_rows * n_outputs + at, wanted, cache_modifier=".cg")
    y += shift
    if ACCUMULATE:
        y += tl.load(out + at, wanted)
    tl.store(out + at, gelu(y) if GELU else y, wanted)


def matmul(
    gpu: Launcher,
    tile: MatmulTile,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    out: Tensor,
    **epilogue: bool,
) -> None:
    n_rows, n_outputs = out.shape
    partials = arrivals = None
    if tile.splits > 1:
        partials = out.new_empty(tile.splits, n_rows, n_outputs, dtype=torch.float32)
        arrivals = gpu.arrivals
    gpu.launch(
        matmul_kernel,
        (triton.cdiv(n_rows, tile.rows), triton.cdiv(n_outputs, tile.outputs), tile.splits),
        *(x, weight, bias, out, partials, arrivals, n_rows, n_outputs),
        INPUTS=x.shape[1],
        ROWS=tile.rows,
        OUTPUTS=tile.outputs,
        STEP=tile.inputs,
        SPLITS=tile.splits,
        PREFETCH=tile.prefetch,
        num_warps=tile.warps,
        num_stages=tile.stages,
        **epilogue,
    )
