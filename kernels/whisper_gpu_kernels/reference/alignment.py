"""Dynamic time warping of tokens onto frames."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import AlignedText
from ..caches import HEAD_SIZE, read_audio
from ..operations import MEDIAN_WIDTH


def warp_time(q: Tensor, heads: Tensor, texts: Sequence[AlignedText]) -> Tensor:
    starts = []
    for text in texts:
        weights = standard_attention(q, heads, text).cpu()
        filtered = torch.stack([median_filter(head) for head in weights])
        starts += _cheapest_path(-filtered.mean(dim=0).double())
    return torch.tensor(starts, dtype=torch.int32, device=q.device)


def standard_attention(q: Tensor, heads: Tensor, text: AlignedText) -> Tensor:
    """Float32 (heads, timed tokens, frames), in standard deviations from each frame's mean."""
    layers, numbers = heads
    keys = read_audio(text.cross_cache, (layers, 0, numbers, slice(text.frames))).float()
    weights = (q[:, text.queries].float() / math.sqrt(HEAD_SIZE) @ keys.mT).softmax(dim=-1)
    spread, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
    # A frame that no token attends to at all has no spread.
    return ((weights[:, text.skipped : -1] - mean) / spread).nan_to_num_(0.0, 0.0, 0.0)


def median_filter(x: Tensor) -> Tensor:
    """Along the last of two or three dimensions."""
    reach = MEDIAN_WIDTH // 2
    if x.shape[-1] <= reach:  # too short to mirror
        return x
    # Several times faster than sorting each span: drop the largest until the median is the largest.
    shifted = F.pad(x, (reach, reach), mode="reflect").unfold(-1, MEDIAN_WIDTH, 1).unbind(-1)
    rest = list(shifted)
    for _ in range(reach + 1):
        largest = rest.pop()
        for index, other in enumerate(rest):
            rest[index], largest = other.minimum(largest), other.maximum(largest)
    return largest


def _cheapest_path(cost: Tensor) -> list[int]:
    """Where each token starts, on the cheapest path of steps right, down or both through `cost`.

    A path enters a token's row at some frame and then runs right, so its cost is a difference of
    running sums, and the best frame to enter at is a running minimum.
    """
    through = cost.cumsum(dim=1)
    total = through[0]
    trace = []
    for own, running in zip(cost[1:], through[1:], strict=True):
        from_left = F.pad(total[:-1], (1, 0), value=torch.inf)
        best, entry = (torch.minimum(from_left, total) - (running - own)).cummin(dim=0)
        trace.append((entry, from_left < total))
        total = best + running

    starts, frame = [], cost.shape[1] - 1
    for entry, diagonal in reversed(trace):
        starts.append(int(entry[frame]))
        frame = starts[-1] - int(diagonal[starts[-1]])
    return [0, *reversed(starts)]
