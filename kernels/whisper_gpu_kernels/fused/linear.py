"""Linear layers: each batch size goes to the kernel that suits it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import tiles
from .gemm import GemmTile, gemm
from .launcher import Launcher
from .layer_norm import layer_norm
from .matmul import MatmulTile, matmul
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
    epilogue = {"GELU": gelu, "ACCUMULATE": residual is not None}
    match tiles.for_linear(gpu.target, len(x), weight):
        case MatvecTile() as tile:
            matvec(gpu, tile, x, weight, bias, out, NORMALIZE=normalize, **epilogue)
        case MatmulTile() as tile:
            x = layer_norm(gpu, x) if normalize else x
            matmul(gpu, tile, x, weight, bias, out, NORMALIZE=False, **epilogue)
        case GemmTile() as tile:
            x = layer_norm(gpu, x) if normalize else x
            gemm(gpu, tile, x, weight, bias, out, **epilogue)
    return out


def logits(gpu: Launcher, x: Tensor, embedding: Tensor) -> Tensor:
    out = x.new_empty(len(x), len(embedding), dtype=torch.float32)
    plain = {"NORMALIZE": False, "GELU": False, "ACCUMULATE": False}
    match tiles.for_logits(gpu.target, len(x), embedding):
        case MatvecTile() as tile:
            matvec(gpu, tile, x, embedding, None, out, **plain)
        case MatmulTile() as tile:
            matmul(gpu, tile, x, embedding, None, out, **plain)
    return out


def fill_cross_caches(
    gpu: Launcher, audio: Tensor, weight: Tensor, bias: Tensor, caches: Sequence[Tensor], at: Tensor
) -> None:
    gemm(gpu, tiles.for_gemm(gpu.target, 9999, weight), audio.flatten(0, 1), weight, bias, None, at)
