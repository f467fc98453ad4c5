"""Attention between all frames of a window, with an online softmax: no score reaches memory."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ..target import Target
from .blocks import block_at, in_blocks
from .common import HEAD_SIZE, NEVER, attend, await_inputs, release_next
from .launcher import Launcher


class AttentionTile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int
    registers: int | None = None


class Sizes(NamedTuple):
    frames: int
    heads: int
    copy_engine: bool


# At 128 registers two programs share a multiprocessor: one's softmax hides the other's products.
HOPPER = AttentionTile(queries=128, keys=64, warps=8, stages=3, registers=128)
# Other cards' products take their operands from registers, of which a larger tile has too few.
OFF_HOPPER = AttentionTile(queries=64, keys=64, warps=4, stages=3)
FLOAT32 = AttentionTile(queries=32, keys=32, warps=4, stages=2)


@triton.jit
def load_head(
    qkv, frame, head, LENGTH: tl.constexpr, SIZES: tl.constexpr, RAGGED: tl.constexpr = True
):
    """(LENGTH, 64) of this program's window. Unless RAGGED, all those frames exist."""
    window, column = tl.program_id(2), head * HEAD_SIZE
    if SIZES.copy_engine:
        return qkv.load([window, frame, column]).reshape(LENGTH, HEAD_SIZE)
    else:
        WIDTH: tl.constexpr = 3 * SIZES.heads * HEAD_SIZE
        qkv += window.to(tl.int64) * (SIZES.frames * WIDTH)
        at, inside = block_at(qkv, frame, column, SIZES.frames, WIDTH, (LENGTH, HEAD_SIZE), False)
        return tl.load(at, inside, 0.0) if RAGGED else tl.load(at)


@triton.jit
def store_head(out, frame, head, block, SIZES: tl.constexpr):
    window, column = tl.program_id(2), head * HEAD_SIZE
    if SIZES.copy_engine:
        out.store(
            [window, frame, column], block.to(out.dtype).reshape(1, block.shape[0], HEAD_SIZE)
        )
    else:
        WIDTH: tl.constexpr = SIZES.heads * HEAD_SIZE
        out += window.to(tl.int64) * (SIZES.frames * WIDTH)
        at, inside = block_at(out, frame, column, SIZES.frames, WIDTH, block.shape, False)
        tl.store(at, block, inside)


@triton.jit
def encoder_attention_kernel(
    q_blocks,
    kv_blocks,
    out,
    SIZES: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    await_inputs(OVERLAP)
    release_next(OVERLAP)
    FRAMES: tl.constexpr = SIZES.frames
    HEADS: tl.constexpr = SIZES.heads
    first, head = tl.program_id(0) * QUERIES, tl.program_id(1)
    q = load_head(q_blocks, first, head, QUERIES, SIZES)
    peak = tl.full((QUERIES,), NEVER, tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, HEAD_SIZE), tl.float32)

    WHOLE: tl.constexpr = FRAMES // KEYS * KEYS
    if WHOLE < FRAMES:  # only the ragged block pays for a mask
        k = load_head(kv_blocks, WHOLE, HEADS + head, KEYS, SIZES)
        v = load_head(kv_blocks, WHOLE, 2 * HEADS + head, KEYS, SIZES)
        peak, mass, mixed = attend(q, k, v, WHOLE + tl.arange(0, KEYS) < FRAMES, peak, mass, mixed)
    for start in range(0, WHOLE, KEYS):
        k = load_head(kv_blocks, start, HEADS + head, KEYS, SIZES, RAGGED=False)
        v = load_head(kv_blocks, start, 2 * HEADS + head, KEYS, SIZES, RAGGED=False)
        peak, mass, mixed = attend(q, k, v, None, peak, mass, mixed)

    store_head(out, first, head, mixed * (1 / mass)[:, None], SIZES)


def tile_for(target: Target, qkv: Tensor) -> AttentionTile:
    if qkv.element_size() == 4:
        return FLOAT32
    return HOPPER if target.is_hopper else OFF_HOPPER


def encoder_attention(gpu: Launcher, qkv: Tensor) -> Tensor:
    windows, frames, width = qkv.shape
    out = qkv.new_empty(windows, frames, width // 3)
    heads = width // 3 // HEAD_SIZE.value
    tile = tile_for(gpu.target, qkv)
    gpu.launch(
        encoder_attention_kernel,
        (triton.cdiv(frames, tile.queries), heads, windows),
        in_blocks(gpu.target, qkv, [1, tile.queries, HEAD_SIZE.value]),
        in_blocks(gpu.target, qkv, [1, tile.keys, HEAD_SIZE.value]),
        in_blocks(gpu.target, out, [1, tile.queries, HEAD_SIZE.value]),
        SIZES=Sizes(frames, heads, gpu.target.is_hopper),
        QUERIES=tile.queries,
        KEYS=tile.keys,
        num_warps=tile.warps,
        num_stages=tile.stages,
        maxnreg=tile.registers,
    )
    return out
