"""Dynamic time warping of tokens onto frames, in three launches for any number of windows.

The attention never reaches memory: it is cheaper to compute again from the queries and the keys.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import caches, operations
from ..batch import AlignedText
from .common import HEAD_SIZE, NEVER, SCORE_SCALE, dot, pointer_to, weigh
from .launcher import Launcher

REACH = tl.constexpr(operations.MEDIAN_WIDTH // 2)
INT8_UNIT = tl.constexpr(caches.INT8_UNIT)
UNREACHABLE = tl.constexpr(float("inf"))
SMALLEST_NORMAL = tl.constexpr(torch.finfo(torch.float32).tiny)
ROW = tl.constexpr(2048)  # of costs; it covers a window's 1500 frames
TILE = tl.constexpr(16)  # queries
BLOCK = tl.constexpr(64)  # frames
FILTERED = tl.constexpr(BLOCK.value - 2 * REACH.value)  # those of a block with all their neighbours


@triton.jit
def read_text(texts):
    """A row of the launcher's table, whose first field is an address."""
    row = texts + 6 * tl.program_id(0)
    fields = (tl.load(row),)
    for column in tl.static_range(1, 6):
        fields += (tl.load(row + column).to(tl.int32),)
    return fields


@triton.jit
def load_keys(q, address, heads, head, n_heads, frames, HEADS, FRAMES, SCALES_AT: tl.constexpr):
    """The (64, frames) keys of an alignment head, and the factor on each frame's scores."""
    layer, number = tl.load(heads + head), tl.load(heads + n_heads + head)
    rows = (layer * 2 * HEADS + number) * FRAMES + frames
    at = rows[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
    if SCALES_AT is None:
        keys = tl.load(pointer_to(address, q.dtype.element_ty) + at)
        scales = tl.full((BLOCK,), 1.0, tl.float32)
    else:
        keys = tl.load(pointer_to(address, tl.int8) + at).to(q.dtype.element_ty)
        scales = tl.load(pointer_to(address + SCALES_AT, tl.float16) + rows) / INT8_UNIT
    return keys.T, scales.to(tl.float32)[None, :]


@triton.jit
def scores_of(q, queries, wanted, keys):
    at = queries[:, None] * HEAD_SIZE + tl.arange(0, HEAD_SIZE)[None, :]
    return dot(tl.load(q + at, wanted[:, None], 0.0), keys[0]) * keys[1]


@triton.jit(do_not_specialize=["n_heads", "n_queries"])
def log_mass_kernel(
    q,
    heads,
    texts,
    log_masses,
    n_heads,
    n_queries,
    HEADS: tl.constexpr,
    FRAMES: tl.constexpr,
    SCALES_AT: tl.constexpr,
):
    """log2 of the denominator of each query's softmax."""
    address, first, length, _, n_frames, _ = read_text(texts)
    head, tokens = tl.program_id(1), tl.program_id(2) * TILE + tl.arange(0, TILE)
    if tl.program_id(2) * TILE >= length:
        return
    queries = head * n_queries + first + tokens
    peak, mass = tl.full((TILE,), NEVER, tl.float32), tl.zeros((TILE,), tl.float32)
    for start in range(0, n_frames, BLOCK):
        frames = start + tl.arange(0, BLOCK)
        inside = tl.minimum(frames, n_frames - 1)
        keys = load_keys(q, address, heads, head, n_heads, inside, HEADS, FRAMES, SCALES_AT)
        scores = scores_of(q, queries, tokens < length, keys)
        _weights, _fade, peak, mass = weigh(scores, frames < n_frames, peak, mass)
    tl.store(log_masses + queries, peak + tl.log2(mass), tokens < length)


@triton.jit
def attention_of(q, log_masses, first, tokens, length, keys):
    """(TILE, BLOCK), with zeros past the text's end."""
    wanted = tokens < length
    log_mass = tl.load(log_masses + first + tokens, wanted, float("inf"))
    return tl.exp2(scores_of(q, first + tokens, wanted, keys) * SCORE_SCALE - log_mass[:, None])


@triton.jit
def median_of_neighbours(values, reach):
    """Along the rows. Keeps the lower half sorted, and so finds the median."""
    columns = tl.broadcast_to(tl.arange(0, BLOCK)[None, :], (TILE, BLOCK))
    lowest = ()
    for offset in tl.static_range(-REACH, REACH + 1):
        value = tl.gather(values, (columns + offset * reach) & (BLOCK - 1), 1)
        merged = ()
        for place in tl.static_range(len(lowest)):
            merged += (tl.minimum(lowest[place], value),)
            value = tl.maximum(lowest[place], value)
        if len(merged) <= REACH:
            merged += (value,)
        lowest = merged
    return lowest[REACH]


@triton.jit(do_not_specialize=["n_heads", "n_queries"])
def frame_cost_kernel(
    q,
    heads,
    texts,
    log_masses,
    cost,
    n_heads,
    n_queries,
    HEADS: tl.constexpr,
    FRAMES: tl.constexpr,
    SCALES_AT: tl.constexpr,
):
    """Subtracts each head's share from the costs of one block of frames."""
    address, first_query, length, skipped, n_frames, first_row = read_text(texts)
    if tl.program_id(1) * FILTERED >= n_frames:
        return
    lanes, columns = tl.arange(0, TILE), tl.arange(0, BLOCK)
    frames = tl.program_id(1) * FILTERED - REACH + columns
    is_own = (columns >= REACH) & (columns < REACH + FILTERED) & (frames < n_frames)
    mirrored = tl.maximum(n_frames - 1 - tl.abs(n_frames - 1 - tl.abs(frames)), 0)
    reach = (n_frames > REACH).to(tl.int32)  # a row too short to mirror is left as it is

    for head in range(n_heads):
        keys = load_keys(q, address, heads, head, n_heads, mirrored, HEADS, FRAMES, SCALES_AT)
        first = head * n_queries + first_query
        sums = tl.zeros((TILE, BLOCK), tl.float32)
        for start in range(0, length, TILE):
            sums += attention_of(q, log_masses, first, start + lanes, length, keys)
        mean = tl.sum(sums, 0)[None, :] / length
        squares = tl.zeros((TILE, BLOCK), tl.float32)
        for start in range(0, length, TILE):
            away = attention_of(q, log_masses, first, start + lanes, length, keys) - mean
            squares += tl.where((start + lanes < length)[:, None], away * away, 0.0)
        variance = tl.sum(squares, 0)[None, :] / length
        # A frame that no token attends to at all has no spread.
        scale = tl.rsqrt(tl.where(variance >= SMALLEST_NORMAL, variance, float("inf")))

        for start in range(skipped, length - 1, TILE):
            tokens = start + lanes
            away = attention_of(q, log_masses, first, tokens, length, keys) - mean
            share = median_of_neighbours(away * scale, reach) / n_heads
            at = cost + (first_row + tokens - skipped)[:, None] * ROW + frames[None, :]
            wanted = (tokens < length - 1)[:, None] & is_own[None, :]
            tl.store(at, tl.load(at, wanted) - share, wanted)
        tl.debug_barrier()


@triton.jit
def join_runs(cost_a, best_a, entry_a, cost_b, best_b, entry_b):
    """A run of frames has a cost to cross, and a best path that enters it and reaches its end."""
    through = best_a + cost_b
    enters_later = best_b <= through
    return cost_a + cost_b, tl.minimum(through, best_b), tl.where(enters_later, entry_b, entry_a)


@triton.jit
def cheapest_path_kernel(cost, texts, trace, starts):
    _address, _query, length, skipped, n_frames, first = read_text(texts)
    n_tokens = length - skipped - 1
    frames = tl.arange(0, ROW)
    cost += first * ROW
    trace += first * ROW

    total = tl.cumsum(tl.load(cost + frames, frames < n_frames, 0.0), 0)
    for token in range(1, n_tokens):
        own = tl.load(cost + token * ROW + frames, frames < n_frames, 0.0)
        left = tl.where(frames > 0, tl.gather(total, tl.maximum(frames - 1, 0), 0), UNREACHABLE)
        entry = 2 * frames + (left < total).to(tl.int32)  # the low bit marks a diagonal step
        runs = (own, tl.minimum(left, total) + own, entry)
        _, total, entry = tl.associative_scan(runs, 0, join_runs)
        tl.store(trace + token * ROW + frames, entry)
    tl.debug_barrier()

    frame = n_frames - 1
    for back in range(1, n_tokens):
        found = tl.load(trace + (n_tokens - back) * ROW + frame).to(tl.int32)
        tl.store(starts + first + n_tokens - back, found // 2)
        frame = found // 2 - found % 2


def warp_time(gpu: Launcher, q: Tensor, heads: Tensor, texts: Sequence[AlignedText]) -> Tensor:
    lengths = [text.queries.stop - text.queries.start for text in texts]
    timed = (length - text.skipped - 1 for text, length in zip(texts, lengths, strict=True))
    *first_rows, n_rows = accumulate(timed, initial=0)
    rows = [
        (text.cross_cache.data_ptr(), text.queries.start, length, text.skipped, text.frames, first)
        for text, length, first in zip(texts, lengths, first_rows, strict=True)
    ]
    table = torch.tensor(rows).to(gpu.device, non_blocking=True)
    cache = texts[0].cross_cache
    layout = {
        "HEADS": cache.shape[2],
        "FRAMES": cache.shape[3],
        "SCALES_AT": cache.numel() if cache.dtype == torch.int8 else None,
    }
    sizes = q.shape[:2]

    log_masses = q.new_empty(sizes, dtype=torch.float32)
    grid: tuple[int, ...] = len(texts), len(q), triton.cdiv(max(lengths), TILE.value)
    gpu.launch(log_mass_kernel, grid, q, heads, table, log_masses, *sizes, **layout)

    cost = log_masses.new_zeros(n_rows, ROW.value)
    grid = len(texts), triton.cdiv(max(text.frames for text in texts), FILTERED.value)
    gpu.launch(frame_cost_kernel, grid, q, heads, table, log_masses, cost, *sizes, **layout)

    trace = torch.empty_like(cost, dtype=torch.int16)
    starts = cost.new_zeros(n_rows, dtype=torch.int32)
    gpu.launch(cheapest_path_kernel, (len(texts),), cost, table, trace, starts, num_warps=8)
    return starts
