"""Weights rearranged once, at load, so that the kernels have less to do."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

FLOAT8 = torch.float8_e4m3fn
LARGEST = {torch.int8: 127.0, FLOAT8: 448.0}
SMALLEST_PEAK = 1e-12  # stands in for that of a row of zeros
LEAST_BALANCE = 1 / 64


class Form(NamedTuple):
    """How a linear layer computes in 8 bits.

    Its input stays `wide`, and the weights are widened to match inside the kernel; or it is rounded
    to `dtype` too, with a scale for each of its `rows`, or with none because it is `bounded`.
    """

    dtype: torch.dtype
    inputs: Literal["wide", "rows", "bounded"]


class Quantized(NamedTuple):
    """The weight `output_scales[:, None] * values * input_scales`."""

    values: Tensor  # (outputs, inputs)
    output_scales: Tensor  # float32
    input_scales: Tensor | None  # in the precision of the input
    form: Form


Weight = Tensor | Quantized


def parts_of(weight: Weight) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The values, the output scales and the input scales."""
    return weight[:3] if isinstance(weight, Quantized) else (weight, None, None)


def bounded_by(weight: Weight | None) -> Quantized | None:
    """`weight`, if the layer before it has to round its input for it."""
    return weight if isinstance(weight, Quantized) and weight.form.inputs == "bounded" else None


def fold_norm(weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """Absorb a layer norm's gain and shift into the linear layer behind it, in float32.

    The rows of the new weight sum to zero, so the input's mean drops out of the product. What
    remains of the norm is one factor a row, which a kernel can apply after its single pass.
    """
    weight = weight.float()
    bias = bias.float() + (weight * shift.float()).sum(dim=1)
    weight = weight * gain.float()
    return weight - weight.mean(dim=1, keepdim=True), bias


def quantize(weight: Tensor, form: Form, input_scales: Tensor | None = None) -> Quantized:
    weight = weight.float() if input_scales is None else weight.float() / input_scales
    values, scales = round_rows(weight, form.dtype)
    return Quantized(values, scales[:, 0], input_scales, form)


def round_rows(x: Tensor, dtype: torch.dtype, largest: int | None = None) -> tuple[Tensor, Tensor]:
    """8-bit values and a column of scales, from float32. Each row's peak becomes the largest."""
    peaks = x.abs().amax(dim=-1, keepdim=True).clamp_(min=SMALLEST_PEAK)
    scales = peaks / (largest or LARGEST[dtype])
    x = x / scales
    return (x.round_() if dtype == torch.int8 else x).to(dtype), scales


def balance(weight: Tensor) -> Tensor:
    """Input scales of at most 1 that even out a weight's columns halfway.

    Whisper's outlying activations meet small columns, so this evens out the input too.
    """
    sizes = weight.float().norm(dim=0).sqrt()
    return (sizes / sizes.max().clamp(min=SMALLEST_PEAK)).clamp(min=LEAST_BALANCE)


def bounding_scales(weight: Tensor, bias: Tensor) -> Tensor:
    """Scales that keep the outputs of a layer from `fold_norm` within float8, whatever its input.

    A normalised row is no longer than the root of its width, which bounds every dot product.
    """
    bound = weight.norm(dim=1) * weight.shape[1] ** 0.5 + bias.abs()
    return LARGEST[FLOAT8] / bound.clamp(min=1.0)
