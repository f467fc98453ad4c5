"""Converting to and from 8 bits. A GPU's own integer conversions run at an eighth of its speed."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import weights
from ..weights import Quantized
from .common import NORM_EPSILON, await_inputs, release_next
from .launcher import Launcher

SMALLEST_PEAK = tl.constexpr(weights.SMALLEST_PEAK)
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)  # the interpreter runs no assembly

# Four bytes, offset by 128, become the low bytes of four float16. Those count from 1024 in ones
# under the high byte 0x64, and from 8 in 128ths under 0x48.
_SPREAD = """{{
    .reg .b32 offset;
    xor.b32 offset, $2, 0x80808080;
    prmt.b32 $0, offset, {0}, {1};
    prmt.b32 $1, offset, {0}, {2};
}}"""
IN_ORDER = tl.constexpr(_SPREAD.format("0x64", "0x4140", "0x4342"))
EVEN_AND_ODD = tl.constexpr(_SPREAD.format("0x48", "0x4240", "0x4341"))


@triton.jit
def widen(values):
    """int8 to float16. Other types pass through."""
    if values.dtype == tl.int8:
        if INTERPRETED:
            values = values.to(tl.float16)
        else:
            values = tl.inline_asm_elementwise(IN_ORDER, "=r,=r,r", [values], tl.float16, True, 4)
            values -= 1152.0
    return values


@triton.jit
def widen_pairs(pairs):
    """The two int8 in each int16, in 128ths, as two float16 blocks."""
    if INTERPRETED:
        even, odd = pairs.to(tl.int8) / 128.0, (pairs >> 8) / 128.0
        return even.to(tl.float16), odd.to(tl.float16)
    else:
        even, odd = tl.inline_asm_elementwise(
            EVEN_AND_ODD, "=r,=r,r", [pairs], (tl.float16, tl.float16), True, 2
        )
        return even - 9.0, odd - 9.0


@triton.jit
def narrow(values, dtype: tl.constexpr):
    """Round float32 to the nearest. Adding 1.5 * 2**23 leaves the integer in the lowest bits."""
    if dtype == tl.int8:
        values = (values + 12582912.0).to(tl.int32, bitcast=True)
    return values.to(dtype)


@triton.jit
def round_rows_kernel(
    x,
    input_scales,
    out,
    row_scales,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    LARGEST: tl.constexpr,
    NORMALIZE: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """A row is held as several blocks, because its width is seldom a power of two."""
    await_inputs(OVERLAP)
    release_next(OVERLAP)
    # The last rows were written last, so they are the ones still in L2.
    row = tl.num_programs(0) - 1 - tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    blocks, total = (), tl.zeros((BLOCK,), tl.float32)
    for start in tl.static_range(0, WIDTH, BLOCK):
        blocks += (tl.load(x + row * WIDTH + start + columns).to(tl.float32),)
        total += blocks[start // BLOCK]
    mean = tl.sum(total) / WIDTH if NORMALIZE else 0.0

    scaled, squares, peaks = (), tl.zeros_like(total), tl.zeros_like(total)
    for start in tl.static_range(0, WIDTH, BLOCK):
        block = blocks[start // BLOCK] - mean
        squares += block * block
        if input_scales is not None:
            block *= tl.load(input_scales + start + columns)
        peaks = tl.maximum(peaks, tl.abs(block))
        scaled += (block,)
    scale = tl.maximum(tl.max(peaks), SMALLEST_PEAK) / LARGEST
    for start in tl.static_range(0, WIDTH, BLOCK):
        rounded = narrow(scaled[start // BLOCK] * (1 / scale), out.dtype.element_ty)
        tl.store(out + row * WIDTH + start + columns, rounded)
    # Rounding would hide a NaN or an infinity; through the squares, the scale keeps it.
    squares = tl.sum(squares)
    scale *= tl.rsqrt(squares / WIDTH + NORM_EPSILON) if NORMALIZE else 1 + 0 * squares
    tl.store(row_scales + row, scale)


def round_rows(
    gpu: Launcher, x: Tensor, weight: Quantized, *, normalize: bool
) -> tuple[Tensor, Tensor]:
    """`x` as the input of a product with `weight`, and the scale of each row."""
    n_rows, width = x.shape
    out = torch.empty_like(x, dtype=weight.form.dtype)
    row_scales = x.new_empty(n_rows, dtype=torch.float32)
    block = min(width & -width, 1024)
    gpu.launch(
        round_rows_kernel,
        (n_rows,),
        *(x, weight.input_scales, out, row_scales),
        WIDTH=width,
        BLOCK=block,
        LARGEST=weights.LARGEST[out.dtype],
        NORMALIZE=normalize,
        num_warps=max(1, block // 256),
    )
    return out, row_scales
