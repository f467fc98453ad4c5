"""The library in plain torch, which defines what the kernels compute. It works in float32."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from math import inf, prod

import torch
import torch.nn.functional as F
from torch import Tensor

from .window import SlidingWindow

_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda y: y,
    "relu": F.relu,
    "relu6": F.relu6,
    "gelu": F.gelu,
}

# Over the last axis. torch refuses the extremes of nothing, which ONNX defines as infinite.
_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": lambda x: x.abs().sum(-1),
    "l2": lambda x: x.square().sum(-1).sqrt(),
    "log_sum": lambda x: x.sum(-1).log(),
    "log_sum_exp": lambda x: x.logsumexp(-1),
    "max": lambda x: F.pad(x, (0, 1), value=-inf).amax(-1),
    "mean": lambda x: x.mean(-1),
    "min": lambda x: F.pad(x, (0, 1), value=inf).amin(-1),
    "prod": lambda x: x.prod(-1),
    "sum": lambda x: x.sum(-1),
    "sum_square": lambda x: x.square().sum(-1),
}


def layer_norm(
    terms: Sequence[Tensor], weight: Tensor | None, bias: Tensor | None, eps: float, out: Tensor
) -> None:
    """The norm of the sum of `terms`, over the last axis."""
    x = sum(terms[1:], terms[0].float())
    centred = x - x.mean(-1, keepdim=True)  # so that torch's own mean is small, and rounds little
    out.copy_(F.layer_norm(centred, x.shape[-1:], _float(weight), _float(bias), eps))


def softmax(x: Tensor, op: str, out: Tensor) -> None:
    """Over the last axis."""
    if op == "smooth_softmax":
        out.copy_(F.pad(x.float(), (0, 1)).softmax(-1)[..., :-1])
    elif op == "softmax" or x.numel() == 0:
        out.copy_(x.float().softmax(-1))
    else:
        # torch's own rounds the log-probability of a near certainty to zero. ONNX's does not.
        peak, at = x.float().max(-1, keepdim=True)
        below = x - peak
        rest = below.exp().scatter(-1, at, below.gather(-1, at)).sum(-1, keepdim=True)
        out.copy_(below - rest.log1p())


def exp(x: Tensor, out: Tensor) -> None:
    out.copy_(x.float().exp())


def reduce(x: Tensor, op: str, outs: Sequence[Tensor]) -> None:
    """Over the last axes of `x`: those that the results lack."""
    kept = outs[0].shape
    lines = x.float().reshape(*kept, prod(x.shape[len(kept) :]))
    for name, out in zip(("min", "max") if op == "min_max" else (op,), outs, strict=True):
        out.copy_(_REDUCTIONS[name](lines))


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: SlidingWindow,
    activation: str | None,
    out: Tensor,
) -> None:
    # cuDNN's default is to round float32 operands to TF32.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if x.is_cuda else nullcontext():
        y = (F.conv1d if x.dim() == 3 else F.conv2d)(
            *(_padded(x.float(), window), weight.float(), _float(bias)),
            stride=[slide.stride for slide in window.slides],
            dilation=[slide.dilation for slide in window.slides],
            groups=x.shape[1] // weight.shape[1],
        )
    out.copy_(_ACTIVATIONS[activation](y))


depthwise_conv2d = conv


def im2col(x: Tensor, window: SlidingWindow, out: Tensor) -> None:
    """Rows that `out` has beyond the patches are ones."""
    patches = torch.stack(list(_under_taps(_padded(x, window), window)), dim=2)
    columns = patches.flatten(3).flatten(1, 2)
    out.copy_(F.pad(columns, (0, 0, 0, out.shape[1] - columns.shape[1]), value=1))


def col2im(columns: Tensor, window: SlidingWindow, out: Tensor) -> None:
    image = _padded(torch.zeros_like(out, dtype=torch.float32), window)
    patches = columns.reshape(*out.shape[:2], prod(window.taps), *window.positions)
    for pixels, values in zip(_under_taps(image, window), patches.unbind(2), strict=True):
        pixels += values
    for axis, (slide, size) in enumerate(zip(window.slides, window.sizes, strict=True), start=2):
        image = image.narrow(axis, slide.before, size)
    out.copy_(image)


def _float(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.float()


def _padded(x: Tensor, window: SlidingWindow) -> Tensor:
    return F.pad(x, [side for each in window.slides[::-1] for side in (each.before, each.after)])


def _under_taps(padded: Tensor, window: SlidingWindow) -> Iterator[Tensor]:
    """For each tap, a view of the pixels that it passes over: (batch, channels, *positions)."""
    for axis, slide in enumerate(window.slides, start=2):
        padded = padded.unfold(axis, slide.reach, slide.stride)[..., :: slide.dilation]
    axes = tuple(range(len(window.slides)))
    taps_first = padded.movedim(tuple(axis - len(axes) for axis in axes), axes)
    return (taps_first[tap] for tap in product(*map(range, window.taps)))
