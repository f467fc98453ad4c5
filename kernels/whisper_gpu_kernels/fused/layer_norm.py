"""Layer norm, with an optional residual sum. Each element is read once and written once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .common import NORM_EPSILON, await_inputs, centre, norm_scale, release_next
from .launcher import Launcher

# For `norm_scales`: a warp to a row, and 16 bytes to a thread in each load.
ROWS, CHUNK = tl.constexpr(4), tl.constexpr(256)


@triton.jit
def layer_norm_kernel(
    x, weight, bias, residual, out, WIDTH: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr
):
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    at = tl.program_id(0).to(tl.int64) * WIDTH + columns
    if weight is not None:
        gain = tl.load(weight + columns, inside)
    if bias is not None:
        shift = tl.load(bias + columns, inside)

    await_inputs(OVERLAP)
    release_next(OVERLAP)
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    if residual is not None:
        values += tl.load(residual + at, inside, 0.0)
        tl.store(residual + at, values, inside)
    _, values = centre(values, inside, WIDTH, 0)
    values *= tl.rsqrt(tl.sum(values * values) / WIDTH + NORM_EPSILON)
    if weight is not None:
        values *= gain
    if bias is not None:
        values += shift
    tl.store(out + at, values, inside)


def layer_norm(
    gpu: Launcher,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    out = torch.empty_like(x)
    width = x.shape[-1]
    block = triton.next_power_of_2(width)
    gpu.launch(
        layer_norm_kernel,
        (x.numel() // width,),
        *(x, weight, bias, residual, out),
        WIDTH=width,
        BLOCK=block,
        num_warps=max(1, min(8, block // 1024)),
    )
    return out


@triton.jit(do_not_specialize=["n_rows"])
def norm_scales_kernel(x, scales, n_rows, WIDTH: tl.constexpr, OVERLAP: tl.constexpr):
    await_inputs(OVERLAP)
    release_next(OVERLAP)
    # The last rows were written last, so they are the ones still in L2.
    rows = (tl.num_programs(0) - 1 - tl.program_id(0).to(tl.int64)) * ROWS + tl.arange(0, ROWS)
    total, squares = tl.zeros((ROWS, CHUNK), tl.float32), tl.zeros((ROWS, CHUNK), tl.float32)
    for start in tl.static_range(0, WIDTH, CHUNK):
        columns = start + tl.arange(0, CHUNK)[None, :]
        inside = (rows[:, None] < n_rows) & (columns < WIDTH)
        values = tl.load(x + rows[:, None] * WIDTH + columns, inside, 0.0).to(tl.float32)
        total += values
        squares += values * values
    tl.store(scales + rows, norm_scale(tl.sum(total, 1), tl.sum(squares, 1), WIDTH), rows < n_rows)


def norm_scales(gpu: Launcher, x: Tensor) -> Tensor:
    """Each row's factor for a product with weights from `fold_norm`: half a layer norm's bytes."""
    n_rows, width = x.shape
    scales = x.new_empty(n_rows, dtype=torch.float32)
    grid = (triton.cdiv(n_rows, ROWS.value),)
    gpu.launch(norm_scales_kernel, grid, x, scales, n_rows, WIDTH=width, num_warps=ROWS.value)
    return scales
