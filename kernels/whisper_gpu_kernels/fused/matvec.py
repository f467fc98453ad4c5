"""A linear layer on a few rows, where the time goes on reading the weights once.

Each program takes whole rows of the weight, and has them in registers before its input exists.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from .common import await_inputs, dot, gelu, norm_scale, release_next
from .launcher import Launcher


class MatvecTile(NamedTuple):
    rows: int
    outputs: int
    chunk: int  # inputs in one load; divides their number
    warps: int


@triton.jit
def matvec_kernel(
    x,
    weight,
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
        weights += (tl.load(weight + at, inside[:, None], 0.0),)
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
    y = tl.sum(products, 1)
    if NORMALIZE:
        y *= norm_scale(tl.sum(total, 1), tl.sum(squares, 1), INPUTS)
    y += shift
    tl.store(out + outputs, gelu(y) if GELU else y, inside)


@triton.jit(do_not_specialize=["n_rows"])
def few_rows_kernel(
    x,
    weight,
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
    CHUNK: tl.constexpr,
    WARPS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """The same on tensor cores. A batched product gives each warp its own share of the inputs."""
    SHARE: tl.constexpr = CHUNK // WARPS
    outputs = tl.program_id(0) * OUTPUTS + tl.arange(0, OUTPUTS)
    inside = outputs < n_outputs
    rows = tl.arange(0, ROWS)
    inputs = tl.arange(0, WARPS)[:, None, None] * SHARE + tl.arange(0, SHARE)[None, None, :]
    weights = ()
    for start in tl.static_range(0, INPUTS, CHUNK):
        at = outputs[None, :, None] * INPUTS + start + inputs
        weights += (tl.load(weight + at, inside[None, :, None], 0.0),)
    shift = (
        0.0 if bias is None else tl.load(bias + outputs[:, None], inside[:, None]).to(tl.float32)
    )

    await_inputs(OVERLAP)
    release_next(OVERLAP)
    chunks = ()
    for start in tl.static_range(0, INPUTS, CHUNK):
        at = rows[None, :, None] * INPUTS + start + inputs
        chunks += (tl.load(x + at, rows[None, :, None] < n_rows, 0.0),)
    out += rows[None, :] * n_outputs + outputs[:, None]
    wanted = inside[:, None] & (rows[None, :] < n_rows)
    if ACCUMULATE:
        shift += tl.load(out, wanted)
    products = tl.zeros((WARPS, OUTPUTS, ROWS), tl.float32)
    total = tl.zeros((WARPS, ROWS, SHARE), tl.float32)
    squares = tl.zeros((WARPS, ROWS, SHARE), tl.float32)
    for index in tl.static_range(INPUTS // CHUNK):
        products = dot(weights[index], chunks[index].permute(0, 2, 1), products)
        values = chunks[index].to(tl.float32)
        total += values
        squares += values * values
    y = tl.sum(products, 0)
    if NORMALIZE:
        y *= norm_scale(tl.sum(tl.sum(total, 2), 0), tl.sum(tl.sum(squares, 2), 0), INPUTS)[None, :]
    y += shift
    tl.store(out, gelu(y) if GELU else y, wanted)


def matvec(
    gpu: Launcher,
    tile: MatvecTile,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    out: Tensor,
    *,
    normalize: bool = False,
    gelu: bool = False,
    accumulate: bool = False,
) -> None:
    n_outputs, n_inputs = weight.shape
    grid = (triton.cdiv(n_outputs, tile.outputs),)
    shape = {"INPUTS": n_inputs, "OUTPUTS": tile.outputs, "CHUNK": tile.chunk}
    shared = {"NORMALIZE": normalize, "GELU": gelu, "ACCUMULATE": accumulate, **shape}
    if tile.rows == 1:
        arguments = (x, weight, bias, out, n_outputs)
        gpu.launch(matvec_kernel, grid, *arguments, num_warps=tile.warps, **shared)
    else:
        gpu.launch(
            few_rows_kernel,
            grid,
            *(x, weight, bias, out, len(x), n_outputs),
            ROWS=tile.rows,
            WARPS=tile.warps,
            num_warps=tile.warps,
            **shared,
        )
