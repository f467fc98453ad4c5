"""Products with 8-bit weights: oneDNN's on a CPU, and elsewhere the kernels' rounding imitated."""

from functools import cache, partial

import torch
from torch import Tensor

from ..weights import FLOAT8, Quantized, round_rows
from .products import float_product

_LEAST_PACKED = 2**20  # weights; fewer are widened in less time than a call to oneDNN takes


def pack(weight: Quantized) -> Quantized:
    values, scales, input_scales, form = weight
    if values.device.type != "cpu" or form.dtype != torch.int8:
        return weight
    # Without VNNI a product is slower than in float32, so it pays only by reading fewer bytes:
    # for a large weight and few rows. The layers that round their inputs have many rows.
    if _largest_input() < 127 and (form.inputs == "rows" or values.numel() < _LEAST_PACKED):
        return weight._replace(form=form._replace(inputs="wide"))
    return Quantized(torch.ops.onednn.qlinear_prepack(values, None), scales, input_scales, form)


def product(x: Tensor, weight: Quantized, bias: Tensor | None) -> Tensor:
    """In float32. A bounded input arrives from `round_for`, already scaled and rounded."""
    values, scales, input_scales, form = weight
    x = x.float()
    if input_scales is not None and form.inputs != "bounded":
        x = x * input_scales
    if values.is_mkldnn:
        y, scales = _packed_product(x, weight)
    elif form.inputs == "rows":
        x, row_scales = round_rows(x, form.dtype)
        y = float_product(x.float(), values.float()).mul_(row_scales)
    else:
        y = float_product(x, values.float())
    return y.mul_(scales) if bias is None else torch.addcmul(bias, y, scales, out=y)


def round_for(weight: Quantized, x: Tensor) -> Tensor:
    assert weight.input_scales is not None
    return (x * weight.input_scales).clamp_(max=torch.finfo(FLOAT8).max).to(FLOAT8)


def _packed_product(x: Tensor, weight: Quantized) -> tuple[Tensor, Tensor]:
    """The product, and each row's scale.

    A wide input needs more bits than one row holds, so it goes as two: its rounding, and the rest.
    """
    largest = _largest_input()
    multiply = partial(_onednn, packed=weight.values, scales=weight.output_scales, largest=largest)
    rounded, row_scales = round_rows(x, torch.int8, largest)
    if weight.form.inputs == "rows":
        return multiply(rounded), row_scales
    finer = 2 * largest  # what is left after one rounding is under half a step
    rest = (x / row_scales).sub_(rounded).mul_(finer).round_().to(torch.int8)
    coarse, fine = multiply(torch.cat([rounded, rest])).chunk(2)
    return coarse.add_(fine, alpha=1 / finer), row_scales


def _onednn(x: Tensor, packed: Tensor, scales: Tensor, largest: int) -> Tensor:
    """`x` is int8 of at most `largest` in size, and is overwritten."""
    zero_point = largest + 1  # oneDNN takes unsigned inputs
    unsigned, zeros = x.view(torch.uint8).add_(zero_point), torch.zeros(1, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        unsigned,
        1.0,
        zero_point,
        packed,
        scales,
        zeros,
        None,
        1.0,
        0,
        torch.float32,
        "none",
        [],
        "",
    )


@cache
def _largest_input() -> int:
    """A CPU without VNNI sums pairs of products in 16 bits, which 7-bit inputs cannot overflow.

    7-bit weights would be as safe, but cost tiny 0.4 points of word error rate.
    """
    full = torch.full((16, 64), 127, dtype=torch.int8)
    y = _onednn(full.clone(), torch.ops.onednn.qlinear_prepack(full, None), torch.ones(16), 127)
    return 127 if (y == 64 * 127**2).all() else 63
