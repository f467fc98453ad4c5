"""Linear layers: each batch size goes to the kernel that suits it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import tiles
from .gemm import gemm
from .launcher import Launcher
from .layer_norm import norm_scales
from .matvec import MatvecTile, matvec


def linear(
    gpu: Launcher,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    normalize: bool = False,
    gelu: bool = False,
    residual: Tensor | None = None,
) -> Tensor:
    out = x.new_empty(len(x), len(weight)) if residual is None else residual
    adds = residual is not None
    tile = tiles.for_linear(gpu.target, len(x), weight, gelu)
    if isinstance(tile, MatvecTile):
        matvec(gpu, tile, x, weight, bias, out, normalize=normalize, gelu=gelu, accumulate=adds)
    else:
        scales = norm_scales(gpu, x) if normalize else None
        gemm(gpu, tile, x, weight, bias, out, scales=scales, gelu=gelu, accumulate=adds)
    return out


def logits(gpu: Launcher, x: Tensor, embedding: Tensor) -> Tensor:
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
    frames = audio.flatten(0, 1)
    gemm(gpu, tiles.for_cross_caches(gpu.target, weight), frames, weight, bias, None, caches=at)
