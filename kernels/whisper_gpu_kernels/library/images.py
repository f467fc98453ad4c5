"""The calls for batches of images, which are (batch, channels, *sizes) with any strides.

`stride`, `dilation` and `kernel_size` are a number, or one for each axis. So is `padding`, whose
entries may also be (before, after) pairs. "valid" is no padding, and "same" is enough for
ceil(size / stride) positions, with an odd element going after.
"""

from collections.abc import Sequence
from math import prod
from typing import Literal, get_args

from torch import Tensor

from .dispatch import backend, check_choice, check_shape, check_tensors
from .window import Padding, PerAxis, SlidingWindow, integers, window_over

Activation = Literal["relu", "relu6", "gelu"]

_AXES = {1: "length", 2: "height, width"}


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    activation: Activation | None = None,
) -> Tensor:
    """`x` is (batch, channels, length), and `weight` is (outputs, channels, taps)."""
    _check_convolution(1, x, weight, bias, activation)
    window = window_over(x.shape[2:], tuple(weight.shape[2:]), stride, padding, dilation)
    return _conv(x, weight, bias, window, activation)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    activation: Activation | None = None,
) -> Tensor:
    """`x` is (batch, channels, height, width), and `weight` is (outputs, channels, *kernel)."""
    _check_convolution(2, x, weight, bias, activation)
    window = window_over(x.shape[2:], tuple(weight.shape[2:]), stride, padding, dilation)
    return _conv(x, weight, bias, window, activation)


def depthwise_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    activation: Activation | None = None,
) -> Tensor:
    """Filter each channel by itself. `weight` is (channels * multiplier, 1, *kernel)."""
    _check_convolution(2, x, weight, bias, activation)
    if weight.shape[1] != 1 or x.shape[1] == 0 or len(weight) % x.shape[1]:
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}, but x has {x.shape[1]} channels, "
            f"so it must be (a multiple of {x.shape[1]}, 1, height, width)"
        )
    window = window_over(x.shape[2:], tuple(weight.shape[2:]), stride, padding, dilation)
    out = _image_like(x, len(weight), window)
    with backend(x.device) as ops:
        ops.depthwise_conv2d(x, weight, bias, window, activation, out)
    return out


def im2col(
    x: Tensor,
    kernel_size: PerAxis,
    padding: Padding = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    *,
    bias_row: bool = False,
) -> Tensor:
    """The patches of `x` as columns: (batch, channels * taps, positions), like torch's `unfold`.

    `bias_row` appends a row of ones, so that a weight matrix's last column acts as the bias.
    """
    check_tensors({"x": x})
    if x.dim() < 3 or x.shape[1] == 0:
        raise ValueError(
            f"x has shape {tuple(x.shape)}, but must be (batch, one or more channels, *sizes)"
        )
    window = window_over(x.shape[2:], kernel_size, stride, padding, dilation)
    rows = x.shape[1] * prod(window.taps) + bool(bias_row)
    out = x.new_empty(len(x), rows, prod(window.positions))
    with backend(x.device) as ops:
        ops.im2col(x, window, out)
    return out


def col2im(
    columns: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """Sum the patches in `columns` into an image, like torch's `fold`.

    With the default kernel, it reshapes a product of (batch, channels, positions) into an image.
    """
    check_tensors({"columns": columns})
    n_axes = len(output_size) if isinstance(output_size, Sequence) else 2
    sizes = integers("output_size", output_size, max(n_axes, 1), least=1)
    window = window_over(sizes, kernel_size, stride, padding, dilation)
    taps, positions = prod(window.taps), prod(window.positions)
    if columns.dim() != 3 or columns.shape[1] % taps or columns.shape[2] != positions:
        raise ValueError(
            f"columns has shape {tuple(columns.shape)}, but must be (batch, channels * {taps}, "
            f"{positions}) for a kernel of size {window.taps} in {window.positions} positions"
        )
    out = columns.new_empty(len(columns), columns.shape[1] // taps, *sizes)
    with backend(columns.device) as ops:
        ops.col2im(columns, window, out)
    return out


def _check_convolution(
    n_axes: int, x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None
) -> None:
    check_tensors({"x": x, "weight": weight}, bias=bias)
    check_choice("activation", activation, (None, *get_args(Activation)))
    if x.dim() != 2 + n_axes:
        raise ValueError(
            f"x has shape {tuple(x.shape)}, but must be (batch, channels, {_AXES[n_axes]})"
        )
    if weight.dim() != 2 + n_axes or weight.numel() == 0:
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}, "
            f"but must be (outputs, channels, {_AXES[n_axes]}) and not empty"
        )
    check_shape("bias", bias, weight.shape[:1], "one value for each output")


def _conv(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: SlidingWindow, activation: str | None
) -> Tensor:
    shape = (len(weight), x.shape[1], *window.taps)
    check_shape("weight", weight, shape, f"x has {x.shape[1]} channels")
    out = _image_like(x, len(weight), window)
    with backend(x.device) as ops:
        ops.conv(x, weight, bias, window, activation, out)
    return out


def _image_like(x: Tensor, channels: int, window: SlidingWindow) -> Tensor:
    """An empty result, which is channels-last if `x` is."""
    if x.stride(1) == 1 and not x.is_contiguous():
        return x.new_empty(len(x), *window.positions, channels).movedim(-1, 1)
    return x.new_empty(len(x), channels, *window.positions)
