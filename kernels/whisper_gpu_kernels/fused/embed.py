"""The decoder's input. This launch overlaps nothing, so it fences each pass off from the last."""

import triton
import triton.language as tl
from torch import Tensor

from ..batch import Batch
from .common import ROW_WORDS
from .launcher import Launcher


@triton.jit
def embed_kernel(
    queries, rows, tokens, positions, out, n_positions, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    query = tl.program_id(0)
    row = tl.load(queries.row + query) * ROW_WORDS
    position = tl.load(queries.position + query)
    position = tl.where(position < 0, tl.load(rows.position + row), position)
    token = tl.load(rows.tokens + row + position)
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    x = tl.load(tokens + token * WIDTH + columns, inside)
    # A row that has ended may rest one past the last position; nothing reads what it gets.
    x += tl.load(positions + tl.minimum(position, n_positions - 1) * WIDTH + columns, inside)
    tl.store(out + query * WIDTH + columns, x, inside)


def embed(gpu: Launcher, batch: Batch, tokens: Tensor, positions: Tensor) -> Tensor:
    width = tokens.shape[1]
    out = tokens.new_empty(batch.shape.queries, width)
    gpu.launch(
        embed_kernel,
        (len(out),),
        *(batch.queries, batch.rows, tokens, positions, out, len(positions)),
        WIDTH=width,
        BLOCK=triton.next_power_of_2(width),
    )
    return out
