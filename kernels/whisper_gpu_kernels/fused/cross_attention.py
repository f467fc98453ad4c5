"""Queries attending to their window's audio: most of the bytes that a batched step moves.

The beams of a window share one read of its keys and values. When the windows are too few to fill
the GPU, the frames are split between programs, and the last to finish merges their results.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import batch as batches
from ..batch import Batch
from .common import (
    HEAD_SIZE,
    NEVER,
    ROW_WORDS,
    arrives_last,
    attend,
    await_inputs,
    pointer_to,
    release_next,
)
from .launcher import Launcher
from .target import Target

TILE = tl.constexpr(batches.TILE)


@triton.jit
def load_frames(keys, values, start, end, BLOCK: tl.constexpr):
    frames = start + tl.arange(0, BLOCK)
    visible = frames < end
    at = frames[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
    k = tl.load(keys + at, visible[:, None], 0.0, eviction_policy="evict_first")
    v = tl.load(values + at, visible[:, None], 0.0, eviction_policy="evict_first")
    return k, v, visible


@triton.jit
def merge_splits(partials, log_masses, wanted, SPLITS: tl.constexpr):
    """Average the splits' results, each weighted by its share of the softmax."""
    peak = tl.full((TILE, 1), NEVER, tl.float32)
    mass = tl.zeros((TILE, 1), tl.float32)
    mixed = tl.zeros((TILE, HEAD_SIZE), tl.float32)
    loaded = ()
    for split in tl.static_range(SPLITS):
        log_mass = tl.load(log_masses + split * TILE, wanted, 0.0, cache_modifier=".cg")
        part = tl.load(partials + split * TILE * HEAD_SIZE, wanted, 0.0, cache_modifier=".cg")
        loaded += ((log_mass, part),)
        peak = tl.maximum(peak, log_mass)
    for split in tl.static_range(SPLITS):
        weight = tl.exp2(loaded[split][0] - peak)
        mass += weight
        mixed += weight * loaded[split][1]
    return mixed / mass


@triton.jit(do_not_specialize=["layer"])
def cross_attention_kernel(
    q,
    queries,
    tiles,
    rows,
    out,
    partials,
    log_masses,
    arrivals,
    layer,
    HEADS: tl.constexpr,
    FRAMES: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    release_next(OVERLAP)
    SPLITS: tl.constexpr = (FRAMES + SPAN - 1) // SPAN
    split, head, tile = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    cache = pointer_to(tl.load(tiles.cross_cache + tile), q.dtype.element_ty)
    keys = cache + (layer * 2 * HEADS + head) * FRAMES * HEAD_SIZE
    values = keys + HEADS * FRAMES * HEAD_SIZE
    lanes = tl.arange(0, TILE)[:, None]
    query = tl.load(tiles.first + tile).to(tl.int32) + lanes
    wanted = lanes < tl.load(tiles.length + tile)
    row = tl.load(queries.row + query, wanted, 0) * ROW_WORDS
    if tl.max(tl.load(rows.live + row, wanted, 0)) == 0:
        await_inputs(OVERLAP)
        return
    first = split * SPAN
    k, v, visible = load_frames(keys, values, first, FRAMES, BLOCK)

    await_inputs(OVERLAP)
    columns = tl.arange(0, HEAD_SIZE)[None, :]
    at = (query * HEADS + head) * HEAD_SIZE + columns
    asking = tl.load(q + at, wanted, 0.0)
    peak = tl.full((TILE,), NEVER, tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, HEAD_SIZE), tl.float32)
    peak, mass, mixed = attend(asking, k, v, visible, peak, mass, mixed)
    for start in range(BLOCK, SPAN, BLOCK):
        k, v, visible = load_frames(keys, values, first + start, FRAMES, BLOCK)
        peak, mass, mixed = attend(asking, k, v, visible, peak, mass, mixed)
    mixed /= mass[:, None]

    if SPLITS > 1:
        group = tile * HEADS + head
        log_masses += group * SPLITS * TILE + lanes
        partials += (group * SPLITS * TILE + lanes) * HEAD_SIZE + columns
        tl.store(log_masses + split * TILE, (peak + tl.log2(mass))[:, None], wanted)
        tl.store(partials + split * TILE * HEAD_SIZE, mixed, wanted)
        if not arrives_last(arrivals + group, SPLITS):
            return
        mixed = merge_splits(partials, log_masses, wanted, SPLITS)
    tl.store(out + at, mixed, wanted)


class Split(NamedTuple):
    ways: int  # programs that share the frames of one head
    block_bytes: int  # of each of a head's 64 columns, in one load
    warps: int
    stages: int


def split_for(target: Target, groups: int) -> Split:
    """`groups` counts the pairs of a tile and a head."""
    if 3 * groups <= target.multiprocessors:
        return Split(ways=12, block_bytes=256, warps=4, stages=3)  # one block each
    if groups < 4 * target.multiprocessors:
        return Split(ways=4, block_bytes=256, warps=4, stages=3)
    if groups < 16 * target.multiprocessors:  # small programs, so that all are resident at once
        return Split(ways=1, block_bytes=128, warps=1, stages=3)
    return Split(ways=1, block_bytes=256, warps=4, stages=2)


def cross_attention(gpu: Launcher, q: Tensor, batch: Batch, layer: int) -> Tensor:
    out = torch.empty_like(q)
    heads = q.shape[1] // HEAD_SIZE.value
    groups = batch.shape.tiles * heads
    splits, block_bytes, warps, stages = split_for(gpu.target, groups)
    block = block_bytes // q.element_size()
    span = triton.cdiv(batch.frames, splits * block) * block
    splits = triton.cdiv(batch.frames, span)
    partials = log_masses = arrivals = None
    if splits > 1:
        log_masses = q.new_empty(groups, splits, TILE.value, dtype=torch.float32)
        partials = log_masses.new_empty(*log_masses.shape, HEAD_SIZE.value)
        arrivals = gpu.arrivals
    gpu.launch(
        cross_attention_kernel,
        (splits, heads, batch.shape.tiles),
        *(q, batch.queries, batch.tiles, batch.rows, out, partials, log_masses, arrivals, layer),
        HEADS=heads,
        FRAMES=batch.frames,
        SPAN=span,
        BLOCK=block,
        num_warps=warps,
        num_stages=stages,
    )
    return out
