"""Pieces that the kernels for images share."""

import triton
import triton.language as tl
from torch import Tensor

from ...fused.common import gelu
from .summaries import KEEP_NAN

# Below this many elements, indices have 32 bits. That leaves room for padding and the last tile.
NARROW_INDICES = 2**30
INFINITY = tl.constexpr(float("inf"))


def index_type(*tensors: Tensor) -> tl.dtype:
    return tl.int32 if max(map(Tensor.numel, tensors)) < NARROW_INDICES else tl.int64


@triton.jit
def work_items(TILE: tl.constexpr, INDEX: tl.constexpr):
    items = tl.program_id(0).to(INDEX) * TILE.size + tl.arange(0, TILE.size)
    if TILE.interleaved:
        items = tl.max_contiguous(items, 1)
    return items


@triton.jit
def corners_of(pixels, sizes, positions, FILTER: tl.constexpr):
    """Where the filter's first tap lies for output pixels, which count through the whole batch.

    Gives the image, the corner's offset in pixels from that image's first, and its coordinates.
    """
    corners, offset, pitch = (), 0, tl.full((), 1, pixels.dtype)
    for axis in tl.static_range(len(FILTER.slides) - 1, -1, -1):
        corner = pixels % positions[axis] * FILTER.slides[axis].stride - FILTER.slides[axis].before
        corners = (corner,) + corners  # noqa: RUF005 (Triton cannot unpack into a tuple)
        offset += corner * pitch
        pixels //= positions[axis]
        pitch *= sizes[axis]
    return pixels, offset, corners


@triton.jit
def under_taps(corners, taps, inside, sizes, FILTER: tl.constexpr):
    """The taps' offsets in pixels from the corners, and the mask narrowed to within the image."""
    offset, pitch = 0, tl.full((), 1, corners[0].dtype)
    for axis in tl.static_range(len(FILTER.slides) - 1, -1, -1):
        reach = taps % FILTER.slides[axis].taps * FILTER.slides[axis].dilation
        if FILTER.slides[axis].before > 0:
            inside &= corners[axis] >= -reach
        if FILTER.slides[axis].after > 0:
            inside &= corners[axis] < sizes[axis] - reach
        offset += reach * pitch
        taps //= FILTER.slides[axis].taps
        pitch *= sizes[axis]
    return offset, inside


@triton.jit
def activate(y, ACTIVATION: tl.constexpr):
    """NaN stays NaN."""
    if ACTIVATION == "gelu":
        y = tl.where(y == INFINITY, y, gelu(y))
    elif ACTIVATION is not None:
        y = tl.maximum(y, 0.0, KEEP_NAN)
        if ACTIVATION == "relu6":
            y = tl.minimum(y, 6.0, KEEP_NAN)
    return y
