"""Images to columns of patches, and back. Both gather, so every element is written once."""

from math import gcd, prod
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...fused.launcher import Launcher
from ..window import Slide, SlidingWindow
from . import tiles
from .elementwise import contiguous, copy
from .sliding import corners_of, index_type, under_taps, work_items

UNROLL = tl.constexpr(9)  # loads in flight for each pixel


@triton.jit
def im2col_kernel(
    x,
    out,
    n_items,
    WINDOW: tl.constexpr,
    CHANNELS: tl.constexpr,
    ROWS: tl.constexpr,
    TAPS: tl.constexpr,
    AREA: tl.constexpr,
    COLUMNS: tl.constexpr,
    INDEX: tl.constexpr,
    TILE: tl.constexpr,
):
    """An item is one position of the filter over one channel."""
    SIZES: tl.constexpr = WINDOW.sizes
    POSITIONS: tl.constexpr = WINDOW.positions
    items = work_items(TILE, INDEX)
    exists = items < n_items
    planes, corner, corners = corners_of(items, SIZES, POSITIONS, WINDOW)
    x += planes * AREA + corner
    out += (planes // CHANNELS * ROWS + planes % CHANNELS * TAPS) * COLUMNS + items % COLUMNS
    if ROWS > CHANNELS * TAPS:
        ones = tl.full(items.shape, 1, tl.float32)
        tl.store(out + CHANNELS * TAPS * COLUMNS, ones, exists & (planes % CHANNELS == 0))
    for each in tl.range(TAPS, loop_unroll_factor=min(TAPS, UNROLL)):
        tap = tl.cast(each, INDEX)
        offset, inside = under_taps(corners, tap, exists, SIZES, WINDOW)
        tl.store(out + tap * COLUMNS, tl.load(x + offset, inside, 0.0), exists)


def im2col(gpu: Launcher, x: Tensor, window: SlidingWindow, out: Tensor) -> None:
    n_images, rows, columns = out.shape
    tile, n_items = tiles.IM2COL, n_images * x.shape[1] * columns
    gpu.launch(
        im2col_kernel,
        (triton.cdiv(n_items, tile.size),),
        *(contiguous(gpu, x), out, n_items),
        WINDOW=window,
        CHANNELS=x.shape[1],
        ROWS=rows,
        TAPS=prod(window.taps),
        AREA=prod(window.sizes),
        COLUMNS=columns,
        INDEX=index_type(x, out),
        TILE=tile,
        num_warps=tile.warps,
    )


class Hits(NamedTuple):
    """For each axis, the taps that land on a pixel: tap * dilation = pixel, modulo the stride.

    The first is (pixel / divisor * inverse) % period, and the others follow a period apart.
    """

    divisor: tuple[int, ...]
    inverse: tuple[int, ...]
    period: tuple[int, ...]
    most: tuple[int, ...]

    @classmethod
    def of(cls, window: SlidingWindow) -> "Hits":
        axes = []
        for slide in window.slides:
            divisor = gcd(slide.stride, slide.dilation)
            period = slide.stride // divisor
            inverse = pow(slide.dilation // divisor, -1, period)
            axes.append((divisor, inverse, period, triton.cdiv(slide.taps, period)))
        return cls(*zip(*axes, strict=True))


@triton.jit
def source_of(pixels, hit, inside, WINDOW: tl.constexpr, HITS: tl.constexpr, COLUMNS: tl.constexpr):
    """Where a channel's columns hold each pixel's `hit`th term, and whether it has one."""
    at, pitch, tap_pitch = 0, tl.full((), 1, pixels.dtype), tl.full((), COLUMNS, pixels.dtype)
    for axis in tl.static_range(len(WINDOW.slides) - 1, -1, -1):
        padded = pixels % WINDOW.sizes[axis] + WINDOW.slides[axis].before
        first = padded // HITS.divisor[axis] % HITS.period[axis] * HITS.inverse[axis]
        tap = first % HITS.period[axis] + hit % HITS.most[axis] * HITS.period[axis]
        corner = padded - tap * WINDOW.slides[axis].dilation
        position = corner // WINDOW.slides[axis].stride
        inside &= (tap < WINDOW.slides[axis].taps) & (padded % HITS.divisor[axis] == 0)
        inside &= (corner >= 0) & (position < WINDOW.positions[axis])
        at += tap * tap_pitch + position * pitch
        pixels //= WINDOW.sizes[axis]
        hit //= HITS.most[axis]
        pitch *= WINDOW.positions[axis]
        tap_pitch *= WINDOW.slides[axis].taps
    return at, inside


@triton.jit
def col2im_kernel(
    columns,
    out,
    n_pixels,
    WINDOW: tl.constexpr,
    HITS: tl.constexpr,
    N_HITS: tl.constexpr,
    TAPS: tl.constexpr,
    AREA: tl.constexpr,
    COLUMNS: tl.constexpr,
    INDEX: tl.constexpr,
    TILE: tl.constexpr,
):
    pixels = work_items(TILE, INDEX)
    exists = pixels < n_pixels
    columns += pixels // AREA * TAPS * COLUMNS
    total = tl.zeros(exists.shape, tl.float32)
    for hit in tl.range(N_HITS, loop_unroll_factor=min(N_HITS, UNROLL)):
        at, inside = source_of(pixels, hit, exists, WINDOW, HITS, COLUMNS)
        total += tl.load(columns + at, inside, 0.0).to(tl.float32)
    tl.store(out + pixels, total, exists)


def col2im(gpu: Launcher, columns: Tensor, window: SlidingWindow, out: Tensor) -> None:
    if all(slide == Slide(1, 1, 1, 0, 0) for slide in window.slides):
        copy(gpu, columns, out.flatten(2))
        return
    tile, hits = tiles.COL2IM, Hits.of(window)
    gpu.launch(
        col2im_kernel,
        (triton.cdiv(out.numel(), tile.size),),
        *(contiguous(gpu, columns), out, out.numel()),
        WINDOW=window,
        HITS=hits,
        N_HITS=prod(hits.most),
        TAPS=prod(window.taps),
        AREA=prod(window.sizes),
        COLUMNS=columns.shape[2],
        INDEX=index_type(columns, out),
        TILE=tile,
        num_warps=tile.warps,
    )
