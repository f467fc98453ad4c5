"""A linear layer on a few rows, where the time goes on reading the weights once.

Each program takes whole rows of the weight, and has them in registers before its input exists.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..weights import Weight, parts_of
from .common import await_inputs, dot, gelu, norm_scale, release_next
from .eight_bits import widen
from .launcher import Launcher

SHARE = tl.constexpr(32)  # inputs that a warp takes at a time


class MatvecTile(NamedTuple):
    rows: int
    outputs: int
    warps: int
    chunk: int = 0  # for one row: inputs in one load, which divides their number


@triton.jit
def matvec_kernel(
    x,
    weight,
    output_scales,
    input_scales,
    bias,
    out,
    n_outputs,
    INPUTS: tl.constexpr,
    NORMALIZE: tl.constexpr,
    GELU: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    OUTPUTS: tl.constexpr,
    CHUNK: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    release_next(OVERLAP)
    outputs = tl.program_id(0) * OUTPUTS + tl.arange(0, OUTPUTS)
    inside = outputs < n_outputs
    # Indexed like the weights, the input arrives in their layout and needs no shuffling.
    inputs = tl.arange(0, CHUNK)[None, :].broadcast_to(OUTPUTS, CHUNK)
    weights = ()
    for start in tl.static_range(0, INPUTS, CHUNK):
        at = outputs[:, None] * INPUTS + start + inputs
        block = widen(tl.load(weight + at, inside[:, None], 0.0))
        if input_scales is not None:
            block *= tl.load(input_scales + start + inputs)
        weights += (block,)
    gain = 1.0 if output_scales is None else tl.load(output_scales + outputs, inside)
    shift = 0.0 if bias is None else tl.load(bias + outputs, inside).to(tl.float32)

    await_inputs(OVERLAP)
    if ACCUMULATE:
        shift += tl.load(out + outputs, inside)
    products = tl.zeros((OUTPUTS, CHUNK), tl.float32)
    total, squares = tl.zeros_like(products), tl.zeros_like(products)
    for index in tl.static_range(INPUTS // CHUNK):
        values = tl.load(x + index * CHUNK + inputs).to(tl.float32)
        products += weights[index] * values
        total += values
        squares += values * values
    y = tl.sum(products, 1) * gain
    if NORMALIZE:
        y *= norm_scale(tl.sum(total, 1), tl.sum(squares, 1), INPUTS)
    y += shift
    tl.store(out + outputs, gelu(y) if GELU else y, inside)


@triton.jit
def load_shares(
    matrix,
    first,
    n_rows,
    STRIDE: tl.constexpr,
    ROWS: tl.constexpr,
    WARPS: tl.constexpr,
    RUN: tl.constexpr,
):
    """(WARPS, ROWS, SHARE), with each thread holding just what a tensor core wants of it.

    A thread loads eight neighbours, and a tensor core wants runs of RUN that lie apart. Reordering
    the inputs of both operands alike changes no product, and spares a trip through shared memory.
    """
    flat = tl.arange(0, ROWS * WARPS * SHARE)  # only in one dimension is the threads' order certain
    rows = first + flat // (WARPS * 8 * SHARE) * 8 + flat // SHARE % 8
    inputs = flat // (8 * SHARE) % WARPS * SHARE + flat % SHARE
    block = tl.load(tl.max_contiguous(matrix + rows * STRIDE + inputs, 8), rows < n_rows, 0.0)
    by_runs = block.reshape(ROWS // 8, WARPS, 8, 4, 8 // RUN, RUN).permute(1, 0, 2, 4, 3, 5)
    return by_runs.reshape(WARPS, ROWS, SHARE)


@triton.jit(do_not_specialize=["n_rows"])
def few_rows_kernel(
    x,
    weight,
    output_scales,
    input_scales,
    bias,
    out,
    n_rows,
    n_outputs,
    INPUTS: tl.constexpr,
    NORMALIZE: tl.constexpr,
    GELU: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    WARPS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """The same on tensor cores. A batched product gives each warp its own share of the inputs."""
    CHUNK: tl.constexpr = WARPS * SHARE
    RUN: tl.constexpr = 32 // weight.dtype.element_ty.primitive_bitwidth
    first = tl.program_id(0) * OUTPUTS
    outputs = first + tl.arange(0, OUTPUTS)
    inside = outputs < n_outputs
    rows = tl.arange(0, ROWS)
    weights, balances = (), ()
    for start in tl.static_range(0, INPUTS, CHUNK):
        block = load_shares(weight + start, first, n_outputs, INPUTS, OUTPUTS, WARPS, RUN)
        weights += (widen(block),)
        if input_scales is not None:
            balances += (load_shares(input_scales + start, 0, ROWS, 0, ROWS, WARPS, RUN),)
    gain = 1.0 if output_scales is None else tl.load(output_scales + outputs, inside)[:, None]
    shift = (
        0.0 if bias is None else tl.load(bias + outputs[:, None], inside[:, None]).to(tl.float32)
    )

    await_inputs(OVERLAP)
    release_next(OVERLAP)
    chunks = ()
    for start in tl.static_range(0, INPUTS, CHUNK):
        chunks += (load_shares(x + start, 0, n_rows, INPUTS, ROWS, WARPS, RUN),)
    out += rows[None, :] * n_outputs + outputs[:, None]
    wanted = inside[:, None] & (rows[None, :] < n_rows)
    if ACCUMULATE:
        shift += tl.load(out, wanted)
    products = tl.zeros((WARPS, OUTPUTS, ROWS), tl.float32)
    total = tl.zeros((WARPS, ROWS, SHARE), tl.float32)
    squares = tl.zeros((WARPS, ROWS, SHARE), tl.float32)
    for index in tl.static_range(INPUTS // CHUNK):
        chunk = chunks[index] if input_scales is None else chunks[index] * balances[index]
        products = dot(weights[index], chunk.permute(0, 2, 1), products)
        values = chunks[index].to(tl.float32)
        total += values
        squares += values * values
    y = tl.sum(products, 0) * gain
    if NORMALIZE:
        y *= norm_scale(tl.sum(tl.sum(total, 2), 0), tl.sum(tl.sum(squares, 2), 0), INPUTS)[None, :]
    y += shift
    tl.store(out, gelu(y) if GELU else y, wanted)


def matvec(
    gpu: Launcher,
    tile: MatvecTile,
    x: Tensor,
    weight: Weight,
    bias: Tensor | None,
    out: Tensor,
    *,
    normalize: bool = False,
    gelu: bool = False,
    accumulate: bool = False,
) -> None:
    parts = parts_of(weight)
    n_outputs, n_inputs = parts[0].shape
    grid = (triton.cdiv(n_outputs, tile.outputs),)
    shape = {"INPUTS": n_inputs, "OUTPUTS": tile.outputs}
    shared = {"NORMALIZE": normalize, "GELU": gelu, "ACCUMULATE": accumulate, **shape}
    if tile.rows == 1:
        arguments = (x, *parts, bias, out, n_outputs)
        gpu.launch(
            matvec_kernel, grid, *arguments, CHUNK=tile.chunk, num_warps=tile.warps, **shared
        )
    else:
        gpu.launch(
            few_rows_kernel,
            grid,
            *(x, *parts, bias, out, len(x), n_outputs),
            ROWS=tile.rows,
            WARPS=tile.warps,
            maxnreg=255,  # or the assembler saves registers by loading the input piece by piece
            num_warps=tile.warps,
            **shared,
        )
