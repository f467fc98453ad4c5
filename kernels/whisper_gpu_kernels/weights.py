"""Weights rearranged once, at load, so that the kernels have less to do."""

from torch import Tensor


def fold_norm(weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """Absorb a layer norm's gain and shift into the linear layer behind it, in float32.

    The rows of the new weight sum to zero, so the input's mean drops out of the product. What
    remains of the norm is one factor a row, which a kernel can apply after its single pass.
    """
    weight = weight.float()
    bias = bias.float() + (weight * shift.float()).sum(dim=1)
    weight = weight * gain.float()
    return weight - weight.mean(dim=1, keepdim=True), bias
