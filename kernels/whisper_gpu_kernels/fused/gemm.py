"""Matrix products on tensor cores, with the norm, bias, GELU and residual in their epilogue.

For a large product on Hopper, programs stay resident and walk over the tiles, so that one tile's
loads overlap the epilogue before it. Elsewhere two programs share a multiprocessor to that end.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from .. import caches as cache_layout
from .blocks import in_blocks, load_block, store_block
from .common import HEAD_SIZE, await_inputs, dot, gelu, release_next
from .eight_bits import SMALLEST_PEAK, narrow, widen
from .launcher import Launcher

BAND = tl.constexpr(8)  # row tiles that are walked together, so that both operands stay in L2
INT8_UNIT = tl.constexpr(cache_layout.INT8_UNIT)


class GemmTile(NamedTuple):
    rows: int
    outputs: int
    inputs: int
    stages: int
    warps: int = 4
    resident: int = 0  # programs on each multiprocessor; 0 for a program a tile
    pieces: int = 1  # stores for a tile; narrower ones leave shared memory for one more stage


class Scales(NamedTuple):
    """Factors: two for the product, and one for each column of the final result."""

    rows: Tensor | None = None
    outputs: Tensor | None = None
    results: Tensor | None = None


UNSCALED = Scales()


@triton.jit
def corner(tile, n_rows, n_outputs, ROWS: tl.constexpr, OUTPUTS: tl.constexpr):
    """The first row and output of a tile."""
    band_tiles = BAND * tl.cdiv(n_outputs, OUTPUTS)
    top = tile // band_tiles * BAND
    height = tl.minimum(tl.cdiv(n_rows, ROWS) - top, BAND)
    return (top + tile % band_tiles % height) * ROWS, tile % band_tiles // height * OUTPUTS


@triton.jit
def split_columns(y, PIECES: tl.constexpr):
    if PIECES == 1:
        return (y,)
    else:
        left, right = tl.split(y.reshape(y.shape[0], 2, y.shape[1] // 2).permute(0, 2, 1))
        return split_columns(left, PIECES // 2) + split_columns(right, PIECES // 2)


@triton.jit
def load_or(vector, at, length, absent: tl.constexpr):
    return absent if vector is None else tl.load(vector + at, at < length)


@triton.jit
def store_head(caches, head, rows, first, n_rows, n_outputs, FRAMES: tl.constexpr, dtype):
    """Put the (rows, 64) block that starts at output `first` into its windows' cross caches."""
    inside = rows < tl.where(first < n_outputs, n_rows, 0)
    address = tl.load(caches + rows // FRAMES, rows < n_rows, 0)
    frame = first // HEAD_SIZE * FRAMES + rows % FRAMES
    if dtype == tl.int8:
        peak = tl.maximum(tl.max(tl.abs(head), 1, keep_dims=True), SMALLEST_PEAK)
        scales = (address + n_outputs * FRAMES).to(tl.pointer_type(tl.float16))
        # Rounding would hide a NaN; through the sum, the scale keeps it.
        scale = peak * (INT8_UNIT / 127) + 0 * tl.sum(head, 1, keep_dims=True)
        tl.store(scales + frame, scale, inside)
        head = narrow(head * (127 / peak), tl.int8)
    cache = tl.multiple_of(address.to(tl.pointer_type(dtype)), (16, 16))
    tl.store(cache + frame * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :], head, inside)


@triton.jit(do_not_specialize=["n_rows"])
def gemm_kernel(
    x,
    weight,
    row_scales,
    output_scales,
    result_scales,
    bias,
    out,
    caches,
    n_rows,
    n_outputs,
    INPUTS: tl.constexpr,
    FRAMES: tl.constexpr,
    INT8_CACHES: tl.constexpr,
    GELU: tl.constexpr,
    ACCUMULATE: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    STEP: tl.constexpr,
    PIECES: tl.constexpr,
    RESIDENT: tl.constexpr,
    COPY_ENGINE: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """Writes to `out`, or head by head to the `caches` of windows that have FRAMES rows each."""
    OPERAND: tl.constexpr = x.dtype if COPY_ENGINE else x.dtype.element_ty
    STORED: tl.constexpr = tl.int8 if INT8_CACHES else OPERAND
    SUMS: tl.constexpr = tl.int32 if tl.int8 == OPERAND else tl.float32
    # With no next tile to hide its loads behind, the epilogue's go first, if registers allow.
    EARLY: tl.constexpr = not RESIDENT and PIECES == 1
    await_inputs(OVERLAP)
    release_next(OVERLAP)
    n_tiles = tl.cdiv(n_rows, ROWS) * tl.cdiv(n_outputs, OUTPUTS)
    # The epilogue counts tiles for itself: sharing the loop's counter would stop the pipelining.
    finishing = tl.program_id(0) - tl.num_programs(0)
    # A loop that plainly runs once is no loop, and keeps no addresses in registers for a next turn.
    turns = (tl.program_id(0), n_tiles, tl.num_programs(0)) if RESIDENT else (0, 1, 1)
    for turn in tl.range(turns[0], turns[1], turns[2], flatten=RESIDENT):
        tile = turn if RESIDENT else tl.program_id(0)
        row, output = corner(tile, n_rows, n_outputs, ROWS, OUTPUTS)
        if EARLY:
            outputs = output + tl.arange(0, OUTPUTS)[None, :]
            scale = load_or(row_scales, row + tl.arange(0, ROWS)[:, None], n_rows, 1.0)
            gain = load_or(output_scales, outputs, n_outputs, 1.0)
            shift = load_or(bias, outputs, n_outputs, 0.0)
        y = tl.zeros((ROWS, OUTPUTS), SUMS)
        for start in range(0, INPUTS, STEP):
            left = load_block(x, row, start, n_rows, INPUTS, (ROWS, STEP), COPY_ENGINE)
            right = load_block(
                weight, output, start, n_outputs, INPUTS, (OUTPUTS, STEP), COPY_ENGINE
            )
            # As the left operand, a widened weight would stay in registers, which is faster. But
            # Triton 3.6 then reuses those registers while Hopper's products still read them.
            if left.dtype != right.dtype:
                right = widen(right)
            y = dot(left, right.T, y)

        finishing += tl.num_programs(0)
        row, output = corner(finishing, n_rows, n_outputs, ROWS, OUTPUTS)
        rows = row + tl.arange(0, ROWS)[:, None]
        if not EARLY:
            scale = load_or(row_scales, rows, n_rows, 1.0)
        pieces = split_columns(y * scale, PIECES)
        for index in tl.static_range(PIECES):
            first = output + index * (OUTPUTS // PIECES)
            outputs = first + tl.arange(0, OUTPUTS // PIECES)[None, :]
            if not EARLY:
                gain = load_or(output_scales, outputs, n_outputs, 1.0)
                shift = load_or(bias, outputs, n_outputs, 0.0)
            piece = pieces[index] * gain + shift
            if GELU:
                piece = gelu(piece)
            piece *= load_or(result_scales, outputs, n_outputs, 1.0)
            if caches is not None:
                store_head(caches, piece, rows, first, n_rows, n_outputs, FRAMES, STORED)
            else:
                store_block(out, row, first, n_rows, n_outputs, piece, ACCUMULATE, COPY_ENGINE)


def gemm(
    gpu: Launcher,
    tile: GemmTile,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    out: Tensor | None,
    *,
    caches: Tensor | None = None,
    int8_caches: bool = False,
    scales: Scales = UNSCALED,
    gelu: bool = False,
    accumulate: bool = False,
) -> None:
    (n_rows, n_inputs), n_outputs = x.shape, len(weight)
    n_tiles = triton.cdiv(n_rows, tile.rows) * triton.cdiv(n_outputs, tile.outputs)
    piece = [tile.rows, tile.outputs // tile.pieces]
    gpu.launch(
        gemm_kernel,
        (min(n_tiles, tile.resident * gpu.target.multiprocessors or n_tiles),),
        in_blocks(gpu.target, x, [tile.rows, tile.inputs]),
        in_blocks(gpu.target, weight, [tile.outputs, tile.inputs]),
        *(*scales, bias),
        None if out is None else in_blocks(gpu.target, out, piece),
        *(caches, n_rows, n_outputs),
        INPUTS=n_inputs,
        FRAMES=None if caches is None else n_rows // len(caches),
        INT8_CACHES=int8_caches,
        GELU=gelu,
        ACCUMULATE=accumulate,
        ROWS=tile.rows,
        OUTPUTS=tile.outputs,
        STEP=tile.inputs,
        PIECES=tile.pieces,
        COPY_ENGINE=gpu.target.is_hopper,
        RESIDENT=tile.resident > 0,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
