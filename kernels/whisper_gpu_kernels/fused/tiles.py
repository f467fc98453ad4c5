"""The tile for each matrix product, by rule."""

from torch import Tensor

from .gemm import GemmTile
from .matmul import MatmulTile
from .matvec import MatvecTile
from .target import Target


def for_linear(target: Target, rows: int, weight: Tensor) -> MatvecTile | MatmulTile | GemmTile:
    if rows > 1024 and weight.shape[0] % 8 == 0 == weight.shape[1] % 8:
        return for_gemm(target, rows, weight)
    return for_logits(target, rows, weight)


def for_logits(target: Target, rows: int, weight: Tensor) -> MatvecTile | MatmulTile:
    inputs = weight.shape[1]
    if weight.element_size() == 4:
        return MatmulTile(16, 64, 32, 4, 3)
    if rows <= 8 and inputs % 128 == 0:
        chunk = min(inputs & -inputs, 1024)
        return MatvecTile(1, 2 if inputs > 3000 else 8, chunk, 4) if rows == 1 else MatvecTile(8, 8, chunk, 8 if inputs > 3000 else 4)
    return MatmulTile(64, 32, 256, 4, 3, 1, False) if len(weight) <= 1536 else MatmulTile(64, 128, 64, 4, 5, 1, False)


def for_gemm(target: Target, rows: int, weight: Tensor) -> GemmTile:
    if weight.element_size() == 4:
        return GemmTile(64, 64, 32, 4, 3, 2)
    if rows <= 3000 and target.is_hopper:
        return GemmTile(128, 128, 64, 4, 5, 1, 1)
    return GemmTile(128, 256, 64, 8, 3, 1, 1) if target.is_hopper else GemmTile(128, 128, 32, 4, 3, 2)
