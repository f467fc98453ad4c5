"""Rectangular blocks of a matrix: through Hopper's copy engine, or through plain pointers.

Triton accepts a tensor descriptor on any card. Without a copy engine it forgets the alignment,
loads two bytes at a time and pipelines nothing, which is fifteen times slower than pointers.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from ..target import Target


def in_blocks(target: Target, tensor: Tensor, block: list[int]) -> TensorDescriptor | Tensor:
    """A kernel's argument. A descriptor needs rows that are a multiple of 16 bytes long."""
    return TensorDescriptor.from_tensor(tensor, block) if target.is_hopper else tensor


@triton.jit
def block_at(matrix, row, column, n_rows, width, SHAPE: tl.constexpr, RAGGED: tl.constexpr):
    """Pointers to a block of an (n_rows, width) matrix, and which of them lie inside it.

    Unless it is RAGGED, no block reaches past the last column.
    """
    rows, columns = tl.arange(0, SHAPE[0])[:, None], tl.arange(0, SHAPE[1])[None, :]
    inside = rows < n_rows - row
    if RAGGED:
        inside &= columns < width - column
    return matrix + tl.cast(row, tl.int64) * width + column + (rows * width + columns), inside


@triton.jit
def load_block(
    matrix, row, column, n_rows, WIDTH: tl.constexpr, SHAPE: tl.constexpr, COPY_ENGINE: tl.constexpr
):
    """What lies outside the matrix reads as zero."""
    if COPY_ENGINE:
        return matrix.load([row, column])
    else:
        pointers, inside = block_at(matrix, row, column, n_rows, WIDTH, SHAPE, WIDTH % SHAPE[1] > 0)
        return tl.load(pointers, inside, 0.0)


@triton.jit
def store_block(
    matrix, row, column, n_rows, width, block, ADD: tl.constexpr, COPY_ENGINE: tl.constexpr
):
    """Write a float32 block, or ADD it to what is there."""
    if COPY_ENGINE and ADD:  # the engine adds in L2, so the block need not be read
        matrix.atomic_add([row, column], block.to(matrix.dtype))
    elif COPY_ENGINE:
        matrix.store([row, column], block.to(matrix.dtype))
    else:
        pointers, inside = block_at(matrix, row, column, n_rows, width, block.shape, True)
        # Rounding first halves the bytes that pass through shared memory on their way out.
        block = block.to(matrix.dtype.element_ty)
        if ADD:
            block += tl.load(pointers, inside)
        tl.store(pointers, block, inside)
