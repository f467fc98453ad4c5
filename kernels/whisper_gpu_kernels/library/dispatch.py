"""What every call asks of its arguments, and who then does the work."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from ..support import runs_kernels
from . import reference

if TYPE_CHECKING:
    from .kernels import Kernels

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def check_tensors(required: dict[str, Tensor], **optional: Tensor | None) -> None:
    """Tensors by their names, which must all have the first one's dtype and device."""
    tensors = required | {name: each for name, each in optional.items() if each is not None}
    first_name, first = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, not {type(tensor).__name__}")
        if tensor.layout != torch.strided:
            raise TypeError(f"{name} has layout {tensor.layout}, but must be dense")
        if tensor.dtype not in DTYPES:
            raise TypeError(
                f"{name} has dtype {tensor.dtype}, but must be float32, float16 or bfloat16"
            )
        if tensor.dtype != first.dtype:
            raise TypeError(f"{name} has dtype {tensor.dtype}, but {first_name} has {first.dtype}")
        if tensor.device != first.device:
            raise ValueError(
                f"{name} is on device {tensor.device}, but {first_name} is on {first.device}"
            )
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires a gradient, which these operations do not compute: "
                "detach it, or call them under torch.inference_mode()"
            )


def check_shape(name: str, tensor: Tensor | None, shape: tuple[int, ...], reason: str) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}, but must have {tuple(shape)}: {reason}"
        )


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, choices))}")


def checked_axis(name: str, axis: int, x: Tensor) -> int:
    """The axis, counted from the front."""
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"{name} is {axis!r}, but must be an integer") from None
    if not -x.dim() <= index < x.dim():
        raise ValueError(f"{name} {index} is out of range for x of shape {tuple(x.shape)}")
    return index % x.dim()


@contextmanager
def backend(device: torch.device) -> Iterator["Kernels"]:
    """The kernels for `device`, or the reference, which has the same functions."""
    # Triton launches on the current GPU, wherever the tensors are. -1 changes nothing.
    with torch.cuda.device(device if device.type == "cuda" else -1):
        yield kernels_for(device) or cast("Kernels", reference)


@cache
def kernels_for(device: torch.device) -> "Kernels | None":
    if not runs_kernels(device):
        return None
    from ..target import Target
    from .kernels import Kernels

    return Kernels(Target.of(device), device)
