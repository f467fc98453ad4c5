"""Dynamic time warping of tokens onto frames, for all windows together.

`reference.alignment` explains the running sums and minima that find the cheapest path.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import AlignedText
from ..reference.alignment import median_filter, standard_attention

_FILTERED_BYTES = 8 << 20  # of heads at a time, since the filter holds nine copies of them


def warp_time(q: Tensor, heads: Tensor, texts: Sequence[AlignedText]) -> Tensor:
    costs = [_cost(standard_attention(q, heads, text)) for text in texts]
    n_tokens, n_frames = (max(sizes) for sizes in zip(*(c.shape for c in costs), strict=True))
    # A path only moves right and down, so the padding cannot change one that ends before it.
    cost = costs[0].new_zeros(n_tokens, len(costs), n_frames)
    for window, own in enumerate(costs):
        cost[: len(own), window, : own.shape[1]] = own

    # For a path that leaves a token at a frame: where it entered it, and left the token before.
    entered = torch.zeros_like(cost, dtype=torch.int16)
    left_before = torch.zeros_like(entered)
    through = cost.cumsum(dim=2)
    before = through - cost
    total = through[0]
    for token in range(1, n_tokens):
        from_left = F.pad(total[:, :-1], (1, 0), value=torch.inf)
        best, entry = (torch.minimum(from_left, total) - before[token]).cummin(dim=1)
        entered[token] = entry
        left_before[token] = entry - (from_left < total).gather(1, entry).long()
        total = best + through[token]

    # Walk back from the last row. In a window's padding rows, a path is sent to its last frame.
    for window, own in enumerate(costs):
        left_before[len(own) :, window] = own.shape[1] - 1
    frames = [torch.cat([entered.new_full((1, 1), own.shape[1] - 1) for own in costs]).long()]
    for token in range(n_tokens - 1, 0, -1):
        frames.append(left_before[token].gather(1, frames[-1]).long())
    starts = entered.gather(2, torch.stack(frames[::-1]))[..., 0]
    return torch.cat([starts[: len(own), window] for window, own in enumerate(costs)]).int()


def _cost(heads: Tensor) -> Tensor:
    """(heads, tokens, frames) to (tokens, frames)"""
    groups = heads.split(max(1, _FILTERED_BYTES // heads[0].nbytes))
    return -torch.cat([median_filter(group) for group in groups]).mean(dim=0)
