"""Dynamic time warping of tokens onto frames, for a batch of windows."""

from collections.abc import Iterable

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import operations
from .launcher import Launcher

MEDIAN_WIDTH = tl.constexpr(operations.MEDIAN_WIDTH)
FRAMES = tl.constexpr(2048)  # covers a window's 1500
BLOCK = tl.constexpr(256)
UNREACHABLE = tl.constexpr(float("inf"))


@triton.jit
def median_of_neighbours(row, frames, n_frames):
    """Mirrored at the ends. Keeps the lower half sorted, and so finds the median."""
    REACH: tl.constexpr = MEDIAN_WIDTH // 2
    reach = (n_frames > REACH).to(tl.int32)  # a row too short to mirror is left as it is
    lowest = ()
    for offset in tl.static_range(-REACH, REACH + 1):
        at = tl.abs(frames + offset * reach)
        value = tl.load(row + tl.minimum(at, 2 * (n_frames - 1) - at), frames < n_frames, 0.0)
        merged = ()
        for place in tl.static_range(len(lowest)):
            merged += (tl.minimum(lowest[place], value),)
            value = tl.maximum(lowest[place], value)
        if len(merged) <= REACH:
            merged += (value,)
        lowest = merged
    return lowest[REACH]


@triton.jit(do_not_specialize=["n_heads", "n_frames"])
def frame_cost_kernel(weights, cost, n_heads, n_frames):
    token, n_tokens = tl.program_id(1), tl.num_programs(1)
    frames = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for head in range(n_heads):
        total += median_of_neighbours(
            weights + (head * n_tokens + token) * n_frames, frames, n_frames
        )
    tl.store(cost + token * FRAMES + frames, -total / n_heads, frames < n_frames)


@triton.jit
def join_runs(cost_a, best_a, entry_a, cost_b, best_b, entry_b):
    """A run of frames has a cost to cross, and a best path that enters it and reaches its end."""
    through = best_a + cost_b
    enters_later = best_b <= through
    return cost_a + cost_b, tl.minimum(through, best_b), tl.where(enters_later, entry_b, entry_a)


@triton.jit
def cheapest_path_kernel(cost, sizes, trace, starts):
    sizes += 3 * tl.program_id(0)
    first, n_tokens, n_frames = tl.load(sizes), tl.load(sizes + 1), tl.load(sizes + 2)
    frames = tl.arange(0, FRAMES)
    cost += first * FRAMES
    trace += first * FRAMES

    total = tl.cumsum(tl.load(cost + frames, frames < n_frames, 0.0), 0)
    for token in range(1, n_tokens):
        own = tl.load(cost + token * FRAMES + frames, frames < n_frames, 0.0)
        left = tl.where(frames > 0, tl.gather(total, tl.maximum(frames - 1, 0), 0), UNREACHABLE)
        entry = 2 * frames + (left < total).to(tl.int32)  # the low bit marks a diagonal step
        runs = (own, tl.minimum(left, total) + own, entry)
        _, total, entry = tl.associative_scan(runs, 0, join_runs)
        tl.store(trace + token * FRAMES + frames, entry)
    tl.debug_barrier()

    frame = n_frames - 1
    for back in range(1, n_tokens):
        found = tl.load(trace + (n_tokens - back) * FRAMES + frame).to(tl.int32)
        tl.store(starts + first + n_tokens - back, found // 2)
        frame = found // 2 - found % 2


def warp_time(gpu: Launcher, weights: Iterable[Tensor]) -> Tensor:
    costs, sizes, first = [], [], 0
    for heads in weights:
        n_heads, n_tokens, n_frames = heads.shape
        costs.append(heads.new_empty(n_tokens, FRAMES.value))
        sizes.append((first, n_tokens, n_frames))
        first += n_tokens
        grid = (triton.cdiv(n_frames, BLOCK.value), n_tokens)
        gpu.launch(frame_cost_kernel, grid, heads.contiguous(), costs[-1], n_heads, n_frames)

    cost = torch.cat(costs)
    table = torch.tensor(sizes, dtype=torch.int32).to(gpu.device, non_blocking=True)
    trace = torch.empty_like(cost, dtype=torch.int16)
    starts = cost.new_zeros(len(cost), dtype=torch.int32)
    gpu.launch(cheapest_path_kernel, (len(sizes),), cost, table, trace, starts, num_warps=8)
    return starts
