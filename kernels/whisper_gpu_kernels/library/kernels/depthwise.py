"""Depthwise convolution, which is bound by memory if each input is loaded few enough times.

A thread computes a strip of outputs, one below the other. They share most of their inputs, and the
compiler loads each of those once.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...fused.launcher import Launcher
from ..window import SlidingWindow
from . import tiles
from .elementwise import contiguous
from .sliding import activate, index_type, work_items

MAX_UNROLLED = 25  # taps. The time to compile grows with their square


class Image(NamedTuple):
    """A dense tensor's sizes, and then its strides."""

    channels: int
    height: int
    width: int
    image: int
    channel: int
    row: int
    column: int

    @classmethod
    def of(cls, x: Tensor) -> "Image":
        return cls._make((*x.shape[1:], x.shape[1:].numel(), *x.stride()[1:]))


@triton.jit
def strips_of(items, OUT: tl.constexpr, CHANNELS_LAST: tl.constexpr, TILE: tl.constexpr):
    """The image, channel, first row and column of each strip, in the order of memory."""
    DOWN: tl.constexpr = (OUT.height + TILE.rows - 1) // TILE.rows
    if CHANNELS_LAST:
        channel, strip = items % OUT.channels, items // OUT.channels
    else:
        channel, strip = items // (DOWN * OUT.width) % OUT.channels, items
    image = items // (OUT.channels * DOWN * OUT.width)
    return image, channel, strip // OUT.width % DOWN * TILE.rows, strip % OUT.width


@triton.jit
def depthwise_kernel(
    x,
    weight,
    bias,
    out,
    n_strips,
    X: tl.constexpr,
    WEIGHT: tl.constexpr,
    OUT: tl.constexpr,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ACTIVATION: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
    UNROLL: tl.constexpr,
    INDEX: tl.constexpr,
    TILE: tl.constexpr,
):
    ROWS: tl.constexpr = TILE.rows
    TAPS_DOWN: tl.constexpr = DOWN.taps
    items = work_items(TILE, INDEX)
    exists = items < n_strips
    image, channel, row, column = strips_of(items, OUT, CHANNELS_LAST, TILE)
    top, left = row * DOWN.stride - DOWN.before, column * ACROSS.stride - ACROSS.before
    source = channel // (OUT.channels // X.channels)
    x += image * X.image + source * X.channel + top * X.row + left * X.column
    out += image * OUT.image + channel * OUT.channel + row * OUT.row + column * OUT.column
    weight += channel * WEIGHT.channel

    start = tl.zeros(items.shape, tl.float32)
    if bias is not None:
        start += tl.load(bias + channel).to(tl.float32)
    sums = ()
    for _ in tl.static_range(ROWS):
        sums += (start,)
    for across in tl.range(ACROSS.taps, loop_unroll_factor=UNROLL):
        right = tl.cast(across, INDEX) * ACROSS.dilation
        in_width = exists & (left >= -right) & (left < X.width - right)
        updated = ()
        for each in tl.static_range(ROWS):
            total = sums[each]
            for down in tl.static_range(TAPS_DOWN):
                below = tl.cast(each * DOWN.stride + down * DOWN.dilation, INDEX)
                inside = in_width & (top >= -below) & (top < X.height - below)
                values = tl.load(x + (below * X.row + right * X.column), inside, 0.0)
                gain = tl.load(weight + (down * WEIGHT.row + across * WEIGHT.column))
                total += values.to(tl.float32) * gain.to(tl.float32)
            updated += (total,)
        sums = updated
    for each in tl.static_range(ROWS):
        at = out + tl.cast(each, INDEX) * OUT.row
        tl.store(at, activate(sums[each], ACTIVATION), exists & (row < OUT.height - each))


def depthwise_conv2d(
    gpu: Launcher,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: SlidingWindow,
    activation: str | None,
    out: Tensor,
) -> None:
    channels_last = not out.is_contiguous()
    # The filters are laid out like an image.
    x, weight = (_dense(gpu, each, channels_last) for each in (x, weight.transpose(0, 1)))
    n_images, outputs, rows, columns = out.shape
    tile = tiles.for_depthwise(out, channels_last)
    n_strips = n_images * outputs * triton.cdiv(rows, tile.rows) * columns
    gpu.launch(
        depthwise_kernel,
        (triton.cdiv(n_strips, tile.size),),
        *(x, weight, None if bias is None else bias.contiguous(), out, n_strips),
        X=Image.of(x),
        WEIGHT=Image.of(weight),
        OUT=Image.of(out),
        DOWN=window.slides[0],
        ACROSS=window.slides[1],
        ACTIVATION=activation,
        CHANNELS_LAST=channels_last,
        UNROLL=window.taps[1] if weight[0, 0].numel() <= MAX_UNROLLED else 1,
        INDEX=index_type(x, out),
        TILE=tile,
        num_warps=tile.warps,
    )


def _dense(gpu: Launcher, x: Tensor, channels_last: bool) -> Tensor:
    return contiguous(gpu, x.movedim(1, -1)).movedim(-1, 1) if channels_last else contiguous(gpu, x)
