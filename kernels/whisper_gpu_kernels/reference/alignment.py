"""Dynamic time warping of tokens onto frames."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..operations import MEDIAN_WIDTH


def warp_time(weights: Iterable[Tensor]) -> Tensor:
    starts = []
    for heads in weights:
        filtered = torch.stack([median_filter(head) for head in heads.cpu()])
        starts += _cheapest_path(-filtered.mean(dim=0).double())
    return torch.tensor(starts, dtype=torch.int32, device=heads.device)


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
