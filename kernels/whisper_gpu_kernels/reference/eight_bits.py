"""Products with 8-bit weights: oneDNN's on a CPU, and elsewhere the kernels' rounding imitated."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..weights import FLOAT8, Quantized, round_rows

_ZERO_POINT = 128  # oneDNN takes unsigned inputs
_FINE = 254  # what is left after one rounding is under half a step


def pack(weight: Quantized) -> Quantized:
    values, scales, input_scales, form = weight
    if values.device.type != "cpu" or form.dtype != torch.int8:
        return weight
    if _saturates():
        values, scales = (values * (63 / 127)).round_().to(torch.int8), scales * (127 / 63)
    return Quantized(torch.ops.onednn.qlinear_prepack(values, None), scales, input_scales, form)


def product(x: Tensor, weight: Quantized, bias: Tensor | None) -> Tensor:
    """In float32. A bounded input arrives from `round_for`, already scaled and rounded."""
    values, scales, input_scales, form = weight
    x = x.float()
    if input_scales is not None and form.inputs != "bounded":
        x = x * input_scales
    if values.is_mkldnn:
        y, row_scales = _packed_product(x, weight)
    else:
        x, row_scales = round_rows(x, form.dtype) if form.inputs == "rows" else (x, x.new_ones(1))
        y = F.linear(x.float(), values.float()).mul_(scales)
    return y.mul_(row_scales) if bias is None else torch.addcmul(bias, y, row_scales, out=y)


def round_for(weight: Quantized, x: Tensor) -> Tensor:
    assert weight.input_scales is not None
    return (x * weight.input_scales).clamp_(max=torch.finfo(FLOAT8).max).to(FLOAT8)


def _packed_product(x: Tensor, weight: Quantized) -> tuple[Tensor, Tensor]:
    """The product, and each row's scale. A wide input goes as two rows: its rounding, the rest."""
    rounded, row_scales = round_rows(x, torch.int8)
    if weight.form.inputs != "wide":
        return _onednn(rounded, weight.values, weight.output_scales), row_scales
    rest = (x / row_scales).sub_(rounded).mul_(_FINE).round_().to(torch.int8)
    coarse, fine = _onednn(torch.cat([rounded, rest]), weight.values, weight.output_scales).chunk(2)
    return coarse.add_(fine, alpha=1 / _FINE), row_scales


def _onednn(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    """`x` is int8, and is overwritten."""
    unsigned, zeros = x.view(torch.uint8).add_(_ZERO_POINT), torch.zeros(1, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        unsigned,
        1.0,
        _ZERO_POINT,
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
def _saturates() -> bool:
    """A CPU without VNNI sums pairs of products in 16 bits, which 7-bit weights cannot overflow."""
    largest = torch.full((16, 64), 127, dtype=torch.int8)
    y = _onednn(largest.clone(), torch.ops.onednn.qlinear_prepack(largest, None), torch.ones(16))
    return bool((y != 64 * 127**2).any())
