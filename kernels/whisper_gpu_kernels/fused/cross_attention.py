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
from ..target import Target
from .common import (
    HEAD_SIZE,
    NEVER,
    ROW_WORDS,
    arrives_last,
    attend,
    await_inputs,
    dot,
    pointer_to,
    release_next,
    weigh,
)
from .eight_bits import widen_pairs
from .launcher import Launcher

TILE = tl.constexpr(batches.TILE)
PAIRS = tl.constexpr(HEAD_SIZE.value // 2)


@triton.jit
def load_frames(keys, values, start, end, BLOCK: tl.constexpr):
    frames = start + tl.arange(0, BLOCK)
    visible = frames < end
    at = frames[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
    k = tl.load(keys + at, visible[:, None], 0.0, eviction_policy="evict_first")
    v = tl.load(values + at, visible[:, None], 0.0, eviction_policy="evict_first")
    return k, v, visible


@triton.jit
def load_int8_frames(keys, scales, start, HEADS, FRAMES, BLOCK: tl.constexpr):
    """Keys, values and the scales of both. Channels come in pairs: a GPU transposes 16 bits."""
    frames = start + tl.arange(0, BLOCK)
    visible = frames < FRAMES
    pairs = keys + frames[:, None] * PAIRS + tl.arange(0, PAIRS)[None, :]
    k = tl.load(pairs, visible[:, None], 0, eviction_policy="evict_first")
    v = tl.load(pairs + HEADS * FRAMES * PAIRS, visible[:, None], 0, eviction_policy="evict_first")
    k_scales = tl.load(scales + frames, visible, 0.0)
    return k, v, k_scales, tl.load(scales + HEADS * FRAMES + frames, visible, 0.0), visible


@triton.jit
def attend_int8(q, block, peak, mass, mixed):
    """`common.attend`, with `q` and `mixed` each split into even and odd channels."""
    k, v, k_scales, v_scales, visible = block
    k, v = widen_pairs(k), widen_pairs(v)
    scores = dot(q[1], k[1].T, dot(q[0], k[0].T)) * k_scales[None, :]
    weights, fade, peak, mass = weigh(scores, visible, peak, mass)
    weights = weights.to(tl.float16) * v_scales[None, :]
    even = dot(weights, v[0], mixed[0] * fade[:, None])
    return peak, mass, (even, dot(weights, v[1], mixed[1] * fade[:, None]))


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
    SCALES_AT: tl.constexpr,
    STAGES: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """SCALES_AT is the number of bytes before an int8 cache's scales, and None for other caches."""
    release_next(OVERLAP)
    SPLITS: tl.constexpr = (FRAMES + SPAN - 1) // SPAN
    split, head, tile = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    address = tl.load(tiles.cross_cache + tile)
    frames_before = (layer * 2 * HEADS + head) * FRAMES
    lanes = tl.arange(0, TILE)[:, None]
    query = tl.load(tiles.first + tile).to(tl.int32) + lanes
    wanted = lanes < tl.load(tiles.length + tile)
    row = tl.load(queries.row + query, wanted, 0) * ROW_WORDS
    if tl.max(tl.load(rows.live + row, wanted, 0)) == 0:
        await_inputs(OVERLAP)
        return
    first = split * SPAN
    if SCALES_AT is None:
        keys = pointer_to(address, q.dtype.element_ty) + frames_before * HEAD_SIZE
        values = keys + HEADS * FRAMES * HEAD_SIZE
        k, v, visible = load_frames(keys, values, first, FRAMES, BLOCK)
    else:
        keys = pointer_to(address, tl.int16) + frames_before * PAIRS
        scales = pointer_to(address + SCALES_AT, tl.float16) + frames_before
        if SPAN == BLOCK:
            block = load_int8_frames(keys, scales, first, HEADS, FRAMES, BLOCK)

    await_inputs(OVERLAP)
    columns = tl.arange(0, HEAD_SIZE)[None, :]
    at = (query * HEADS + head) * HEAD_SIZE + columns
    asking = tl.load(q + at, wanted, 0.0)
    peak = tl.full((TILE,), NEVER, tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    if SCALES_AT is None:
        mixed = tl.zeros((TILE, HEAD_SIZE), tl.float32)
        peak, mass, mixed = attend(asking, k, v, visible, peak, mass, mixed)
        for start in range(BLOCK, SPAN, BLOCK):
            k, v, visible = load_frames(keys, values, first + start, FRAMES, BLOCK)
            peak, mass, mixed = attend(asking, k, v, visible, peak, mass, mixed)
    else:
        asking = tl.split(asking.reshape(TILE, PAIRS, 2))
        halves = tl.zeros((TILE, PAIRS), tl.float32), tl.zeros((TILE, PAIRS), tl.float32)
        if SPAN == BLOCK:
            peak, mass, halves = attend_int8(asking, block, peak, mass, halves)
        else:
            for start in tl.range(0, SPAN, BLOCK, num_stages=STAGES):
                block = load_int8_frames(keys, scales, first + start, HEADS, FRAMES, BLOCK)
                peak, mass, halves = attend_int8(asking, block, peak, mass, halves)
        mixed = tl.interleave(halves[0], halves[1])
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


def split_for(target: Target, groups: int, is_int8: bool) -> Split:
    """`groups` counts the pairs of a tile and a head."""
    if target.repeatable:
        return Split(ways=1, block_bytes=256, warps=4, stages=3 if is_int8 else 2)
    if is_int8:
        ways = 6 if groups < 4 * target.multiprocessors else 1
        return Split(ways, block_bytes=256, warps=4, stages=3)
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
    cache = batch.members[0].cross_cache
    is_int8 = cache.dtype == torch.int8
    splits, block_bytes, warps, stages = split_for(gpu.target, groups, is_int8)
    block = block_bytes // cache.element_size()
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
        SCALES_AT=cache.numel() if is_int8 else None,
        STAGES=stages,
        num_warps=warps,
        num_stages=stages,
        # Elsewhere shared memory limits the programs, so the assembler need not spill to fit more.
        maxnreg=None if gpu.target.is_hopper else 255,
    )
    return out
