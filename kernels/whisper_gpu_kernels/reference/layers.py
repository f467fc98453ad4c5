"""Norms, products and convolutions."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..operations import NORM_EPSILON
from ..weights import Quantized, Weight, bounded_by
from . import eight_bits
from .products import float_product


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    if residual is not None:
        x = residual.add_(x)
    return F.layer_norm(x, x.shape[-1:], weight, bias, NORM_EPSILON)


def linear(
    x: Tensor,
    weight: Weight,
    bias: Tensor,
    *,
    normalize: bool = False,
    gelu: bool = False,
    residual: Tensor | None = None,
    feeds: Weight | None = None,
) -> Tensor:
    y = _project(layer_norm(x) if normalize else x, weight, bias)
    if gelu:
        y = F.gelu(y)
    if bounding := bounded_by(feeds):
        return eight_bits.round_for(bounding, y)
    return y.to(bias.dtype) if residual is None else residual.add_(y)


def logits(x: Tensor, embedding: Weight) -> Tensor:
    return _project(x, embedding).float()


def _project(x: Tensor, weight: Weight, bias: Tensor | None = None) -> Tensor:
    if isinstance(weight, Quantized):
        return eight_bits.product(x, weight, bias)
    return float_product(x, weight, bias)


def conv_gelu(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, positions: Tensor | None = None
) -> Tensor:
    patches = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).mT  # (windows, time, 3, inputs)
    y = F.gelu(F.linear(patches.flatten(2), weight.flatten(1), bias))
    return y if positions is None else y.add_(positions)


def lstm(gates: Tensor, weight: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
    outputs = gates.new_zeros(*gates.shape[:2], weight.shape[1])
    # torch's fused loop insists on projecting its input, so give it a projection that does nothing.
    # It runs on the CPU, because cuDNN would repack these weights, and warn, at every call.
    weights = [torch.eye(len(weight), device="cpu"), weight.cpu()]
    for index, length in enumerate(lengths.tolist()):
        if length:
            before = state[index, :, None, None].cpu().unbind()
            steps = gates[index, :length, None].cpu()
            output, *after = torch.lstm(steps, before, weights, False, 1, 0.0, False, False, False)
            outputs[index, :length] = output[:, 0]
            state[index] = torch.cat(after)[:, 0]
    return outputs
