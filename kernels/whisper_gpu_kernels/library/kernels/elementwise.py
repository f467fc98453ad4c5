"""The exponential, and copies from one memory order to another."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...fused.launcher import Launcher
from . import tiles
from .lines import (
    arrange,
    elements,
    known_lines,
    known_views,
    merged_axes,
    read_sum,
    share,
    tile_at,
)


@triton.jit
def elementwise_kernel(lines, inputs, outs, EXP: tl.constexpr, TILE: tl.constexpr):
    lines, inputs, outs = known_lines(lines), known_views(inputs), known_views(outs)
    index, _, start, _ = share(lines, TILE)
    places, _, inside = tile_at(lines, index, start, TILE)
    values = read_sum(inputs, lines, index, places, inside, TILE)
    if EXP:
        values = tl.exp(values)
    tl.store(elements(outs[0], lines, index, places, TILE), values, inside)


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
