"""Linear layers: each batch size and kind of weight goes to the kernel that suits it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..weights import Quantized, Weight, bounded_by, parts_of
from . import tiles
from .eight_bits import round_rows
from .gemm import Scales, gemm
from .launcher import Launcher
from .layer_norm import layer_norm, norm_scales
from .matvec import MatvecTile, matvec


def linear(
    gpu: Launcher,
    x: Tensor,
    weight: Weight,
    bias: Tensor,
    *,
    normalize: bool = False,
    gelu: bool = False,
    residual: Tensor | None = None,
    feeds: Weight | None = None,
) -> Tensor:
    values, output_scales, _ = parts_of(weight)
    bounding = bounded_by(feeds)
    dtype = bias.dtype if bounding is None else bounding.form.dtype
    out = x.new_empty(len(x), len(values), dtype=dtype) if residual is None else residual
    adds = residual is not None
    tile = tiles.for_linear(gpu.target, len(x), weight, gelu)
    if isinstance(tile, MatvecTile):
        matvec(gpu, tile, x, weight, bias, out, normalize=normalize, gelu=gelu, accumulate=adds)
        return out
    x, row_scales = _operand(gpu, x, weight, normalize)
    scales = Scales(row_scales, output_scales, bounding and bounding.input_scales)
    gemm(gpu, tile, x, values, bias, out, scales=scales, gelu=gelu, accumulate=adds)
    return out


def _operand(
    gpu: Launcher, x: Tensor, weight: Weight, normalize: bool
) -> tuple[Tensor, Tensor | None]:
    """What `gemm` multiplies by the weight's values, and the scale of each of its rows."""
    if not isinstance(weight, Quantized):
        return x, norm_scales(gpu, x) if normalize else None
    if weight.form.inputs == "rows":
        return round_rows(gpu, x, weight, normalize=normalize)
    return layer_norm(gpu, x, weight.input_scales) if normalize else x, None


def logits(gpu: Launcher, x: Tensor, embedding: Weight) -> Tensor:
    assert isinstance(embedding, Tensor)
    out = x.new_empty(len(x), len(embedding), dtype=torch.float32)
    tile = tiles.for_logits(gpu.target, len(x), embedding)
    if isinstance(tile, MatvecTile):
        matvec(gpu, tile, x, embedding, None, out)
    else:
        gemm(gpu, tile, x, embedding, None, out)
    return out


def fill_cross_caches(
    gpu: Launcher, audio: Tensor, weight: Tensor, bias: Tensor, caches: Sequence[Tensor], at: Tensor
) -> None:
    tile, is_int8 = tiles.for_cross_caches(gpu.target, weight), caches[0].dtype == torch.int8
    gemm(gpu, tile, audio.flatten(0, 1), weight, bias, None, caches=at, int8_caches=is_int8)


def pack(gpu: Launcher, weight: Quantized) -> Quantized:
    """The kernels read 8-bit weights as they are."""
    return weight
