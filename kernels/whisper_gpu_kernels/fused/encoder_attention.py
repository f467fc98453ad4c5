"""Attention between all frames of a window, with an online softmax: no score reaches memory."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from .common import HEAD_SIZE, NEVER, attend, await_inputs, release_next
from .launcher import Launcher


class AttentionTile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int
    registers: int | None = None


# At 128 registers two programs share a multiprocessor: one's softmax hides the other's products.
HALF_PRECISION = AttentionTile(queries=128, keys=64, warps=8, stages=3, registers=128)
FLOAT32 = AttentionTile(queries=32, keys=32, warps=4, stages=2)


@triton.jit
def load_head(descriptor, window, frame, head):
    block = descriptor.load([window, frame, head * HEAD_SIZE])
    return block.reshape(block.shape[1], HEAD_SIZE)


@triton.jit
def encoder_attention_kernel(
    q_blocks,
    kv_blocks,
    out,
    FRAMES: tl.constexpr,
    HEADS: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    await_inputs(OVERLAP)
    release_next(OVERLAP)
    first, head, window = tl.program_id(0) * QUERIES, tl.program_id(1), tl.program_id(2)
    q = load_head(q_blocks, window, first, head)
    peak = tl.full((QUERIES,), NEVER, tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, HEAD_SIZE), tl.float32)

    WHOLE: tl.constexpr = FRAMES // KEYS * KEYS
    if WHOLE < FRAMES:  # only the ragged block pays for a mask
        k = load_head(kv_blocks, window, WHOLE, HEADS + head)
        v = load_head(kv_blocks, window, WHOLE, 2 * HEADS + head)
        peak, mass, mixed = attend(q, k, v, WHOLE + tl.arange(0, KEYS) < FRAMES, peak, mass, mixed)
    for start in range(0, WHOLE, KEYS):
        k = load_head(kv_blocks, window, start, HEADS + head)
        v = load_head(kv_blocks, window, start, 2 * HEADS + head)
        peak, mass, mixed = attend(q, k, v, None, peak, mass, mixed)

    mixed = (mixed * (1 / mass)[:, None]).to(out.dtype)
    out.store([window, first, head * HEAD_SIZE], mixed.reshape(1, QUERIES, HEAD_SIZE))


def encoder_attention(gpu: Launcher, qkv: Tensor) -> Tensor:
    windows, frames, width = qkv.shape
    out = qkv.new_empty(windows, frames, width // 3)
    heads = width // 3 // HEAD_SIZE.value
    tile = HALF_PRECISION if qkv.element_size() == 2 else FLOAT32
    gpu.launch(
        encoder_attention_kernel,
        (triton.cdiv(frames, tile.queries), heads, windows),
        TensorDescriptor.from_tensor(qkv, [1, tile.queries, HEAD_SIZE.value]),
        TensorDescriptor.from_tensor(qkv, [1, tile.keys, HEAD_SIZE.value]),
        TensorDescriptor.from_tensor(out, [1, tile.queries, HEAD_SIZE.value]),
        FRAMES=frames,
        HEADS=heads,
        QUERIES=tile.queries,
        KEYS=tile.keys,
        num_warps=tile.warps,
        num_stages=tile.stages,
        maxnreg=tile.registers,
    )
    return out
