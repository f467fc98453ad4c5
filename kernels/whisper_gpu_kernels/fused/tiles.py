"""The tile for each matrix product, by rule."""

from torch import Tensor

from .gemm import GemmTile
from .matmul import MatmulTile
from .matvec import MatvecTile
from .target import Target


def for_linear(target: Target, rows: int, weight: Tensor) -> MatvecTile | MatmulTile | GemmTile:
    if rows > 1024 and weight.shape[0] % 8 == 0 == weight.shape[1] % 8:
        return for_gemm(target, weight)
    return for_logits(target, rows, weight)


def for_logits(target: Target, rows: int, weight: Tensor) -> MatvecTile | MatmulTile:
    inputs = weight.shape[1]
    if weight.element_size() == 4:
        return MatmulTile(16, 64, 32, 4, 3)
    if rows <= 8 and inputs % 128 == 0:
        chunk = min(inputs & -inputs, 1024)
        return MatvecTile(1, 4, chunk, 4) if rows == 1 else MatvecTile(8, 16, chunk, 4)
    return MatmulTile(64, 64, 64, 4, 4, 4 if inputs > 3000 else 1)


def for_gemm(target: Target, weight: Tensor) -> GemmTile:
    if weight.element_size() == 4:
        return GemmTile(64, 64, 32, 4, 3, 2)
    return GemmTile(128, 256, 64, 8, 3, 1) if target.is_hopper else GemmTile(128, 128, 32, 4, 3, 2)
