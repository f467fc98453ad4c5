"""The calls for tensors of any shape and strides."""

from collections.abc import Iterable
from numbers import Real
from typing import Literal, get_args

import torch
from torch import Tensor

from .dispatch import backend, check_choice, check_shape, check_tensors, checked_axis

Reduction = Literal[
    "l1", "l2", "log_sum", "log_sum_exp", "max", "mean", "min", "prod", "sum", "sum_square"
]


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    """Normalise `x`, or `x + residual`, over its last axis. Neither of them is changed.

    A `weight` or `bias` with several axes normalises over that many last axes together.
    """
    check_tensors({"x": x}, weight=weight, bias=bias, residual=residual)
    if x.dim() == 0:
        raise ValueError("x has shape (), but needs an axis to normalise")
    if not isinstance(eps, Real):
        raise TypeError(f"eps must be a number, not {type(eps).__name__}")
    if not eps >= 0:
        raise ValueError(f"eps is {eps}, but must not be negative")
    n_axes = next((each.dim() for each in (weight, bias) if each is not None), 1)
    first = max(x.dim() - max(n_axes, 1), 0)
    check_shape("weight", weight, x.shape[first:], "the last axes of x")
    check_shape("bias", bias, x.shape[first:], "the last axes of x")
    check_shape("residual", residual, x.shape, "the shape of x")

    terms = [each.flatten(first) for each in (x, residual) if each is not None]
    weight, bias = (None if each is None else each.flatten() for each in (weight, bias))
    out = torch.empty_like(terms[0])
    with backend(x.device) as ops:
        ops.layer_norm(terms, weight, bias, float(eps), out)
    return out.view(x.shape)


def softmax(x: Tensor, dim: int = -1, smooth: bool = False) -> Tensor:
    """exp(x) over its sum along `dim`. `smooth` adds 1 to that sum, as a logit of zero would."""
    check_choice("smooth", smooth, (False, True))  # torch takes a dtype in this place
    return _softmax(x, dim, "smooth_softmax" if smooth else "softmax")


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    """The logarithm of `softmax(x, dim)`, computed without forming the probabilities."""
    return _softmax(x, dim, "log_softmax")


def _softmax(x: Tensor, dim: int, op: str) -> Tensor:
    check_tensors({"x": x})
    lines = torch.atleast_1d(x)
    dim = checked_axis("dim", dim, lines)
    out = torch.empty_like(lines)
    with backend(x.device) as ops:
        ops.softmax(lines.movedim(dim, -1), op, out.movedim(dim, -1))
    return out.view(x.shape)


def exp(x: Tensor) -> Tensor:
    """e to the power of each element."""
    check_tensors({"x": x})
    out = torch.empty_like(x)
    with backend(x.device) as ops:
        ops.exp(x, out)
    return out


def min_max(x: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the greatest of all the elements, from one read of them."""
    check_tensors({"x": x})
    least, greatest = x.new_empty(()), x.new_empty(())
    with backend(x.device) as ops:
        ops.reduce(x, "min_max", [least, greatest])
    return least, greatest


def reduce(
    x: Tensor,
    op: Reduction,
    axes: int | Iterable[int] | None = None,
    keepdims: bool = False,
    noop_with_empty_axes: bool = False,
) -> Tensor:
    """ONNX's reductions, over any set of axes.

    No axes means all of them. With `noop_with_empty_axes` it means none, and each element is
    reduced by itself: "sum" then copies `x`, and "sum_square" squares it.
    """
    check_tensors({"x": x})
    check_choice("op", op, get_args(Reduction))
    given = [] if axes is None else list(axes) if isinstance(axes, Iterable) else [axes]
    reduced = [checked_axis("axis", axis, x) for axis in given]
    if len(set(reduced)) < len(reduced):
        raise ValueError(f"axes {given} name an axis twice, for x of shape {tuple(x.shape)}")
    if not reduced and not noop_with_empty_axes:
        reduced = list(range(x.dim()))

    kept = [axis for axis in range(x.dim()) if axis not in reduced]
    out = x.new_empty([x.shape[axis] for axis in kept])
    with backend(x.device) as ops:
        ops.reduce(x.permute(kept + reduced), op, [out])
    if keepdims:
        return out.view([size if axis in kept else 1 for axis, size in enumerate(x.shape)])
    return out
