"""Products with floating-point weights."""

import torch
import torch.nn.functional as F
from torch import Tensor

# With these few rows, MKL reads the weights once for every three of them. Blocks of weights that
# stay in the cache make that up to three times faster.
_FEW_ROWS = range(4, 16)
_BLOCK = 128


def float_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """(rows, inputs) to (rows, outputs)"""
    if len(x) not in _FEW_ROWS or len(weight) % _BLOCK or x.dtype != torch.float32:
        return F.linear(x, weight, bias)
    blocks = weight.unflatten(0, (-1, _BLOCK))
    y = torch.bmm(x.expand(len(blocks), -1, -1), blocks.mT).transpose(0, 1).flatten(1)
    return y if bias is None else y.add_(bias)
