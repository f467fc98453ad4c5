"""The exponential, and copies from one memory order to another."""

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


@triton.jit
def map_tile(x, out, spot, EXP: tl.constexpr, TILE: tl.constexpr):
    values = read_sum(x, spot, TILE)
    tl.store(elements(out[0], spot, TILE), tl.exp(values) if EXP else values, spot.inside)


@triton.jit
def elementwise_kernel(lines, inputs, outs, EXP: tl.constexpr, TILE: tl.constexpr):
    index, exists, part, _, _ = share(lines, TILE)
    x, out = locate(inputs, lines, index, TILE), locate(outs, lines, index, TILE)
    extent = extent_of(x, lines, exists, TILE)
    x_body, out_body = bodies_of(x, inputs, extent, TILE), bodies_of(out, outs, extent, TILE)
    map_tile(x_body, out_body, body_spot(extent, part, TILE), EXP, TILE)
    if TILE.peel > 0:
        map_tile(x, out, edge_spot(extent, part, TILE), EXP, TILE)


def exp(gpu: Launcher, x: Tensor, out: Tensor) -> None:
    _map(gpu, x, out, exp=True)


def copy(gpu: Launcher, x: Tensor, out: Tensor) -> None:
    _map(gpu, x, out, exp=False)


def contiguous(gpu: Launcher, x: Tensor) -> Tensor:
    """`x.contiguous()`, but a transposition goes by tiles, and so at the speed of a copy."""
    if x.is_contiguous():
        return x
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    copy(gpu, x, out)
    return out


def _map(gpu: Launcher, x: Tensor, out: Tensor, exp: bool) -> None:
    """Lines run along the result's densest axis."""
    sizes, out_strides, strides = zip(*merged_axes([out, x], range(x.dim()))[::-1], strict=True)
    x, out = x.as_strided(sizes, strides), out.as_strided(sizes, out_strides)
    tile, n_parts = tiles.for_elementwise(x)
    grid, lines, views = arrange(tile, n_parts, [x], [out])
    gpu.launch(elementwise_kernel, grid, lines, *views, EXP=exp, TILE=tile, num_warps=tile.warps)
