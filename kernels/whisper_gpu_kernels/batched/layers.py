"""Norms, products and the voice detector's recurrence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import reference
from ..operations import NORM_EPSILON
from ..target import is_nvidia
from ..weights import Quantized, Weight

_SATURATED = 1e4  # a gate's input that opens it wholly, and whose negative shuts it


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
) -> Tensor:
    if residual is None:
        return reference.layer_norm(x, weight, bias)
    total = torch.add(x.float(), residual)  # the sum may pass float16's largest number
    residual.copy_(total)
    gain, shift = (None if each is None else each.float() for each in (weight, bias))
    return F.layer_norm(total, x.shape[-1:], gain, shift, NORM_EPSILON).to(x.dtype)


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
    y = F.linear(layer_norm(x) if normalize else x, _widen(weight, x.dtype), bias)
    if gelu:
        y = F.gelu(y)
    return y if residual is None else residual.add_(y)


def logits(x: Tensor, embedding: Weight) -> Tensor:
    weight = _widen(embedding, x.dtype)
    # Rounded to 16 bits, large logits would tie. Only cuBLAS can keep its float32 sums.
    if is_nvidia(x.device) and x.dtype in _narrow_types(x.device):
        return torch.mm(x, weight.T, out_dtype=torch.float32)
    return F.linear(x, weight).float()


def _narrow_types(device: torch.device) -> tuple[torch.dtype, ...]:
    has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    return (torch.float16, torch.bfloat16) if has_bfloat16 else (torch.float16,)


def pack(weight: Quantized) -> Quantized:
    """Here 8 bits only save memory: each product widens its weight first."""
    assert weight.form.inputs == "wide"
    return weight


def _widen(weight: Weight, dtype: torch.dtype) -> Tensor:
    if not isinstance(weight, Quantized):
        return weight
    wide = torch.empty_like(weight.values, dtype=dtype)
    torch.mul(weight.values, weight.output_scales[:, None], out=wide)
    return wide if weight.input_scales is None else wide.mul_(weight.input_scales)


def lstm(gates: Tensor, weight: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
    if gates.device.type == "mps":  # Metal would compile a graph with a node for every step
        return reference.lstm(gates, weight, lengths, state)
    sequences, steps, width = gates.shape
    hidden = weight.shape[1]
    # torch's LSTM insists on projecting its input, so it gets a projection that does nothing.
    network = torch.nn.LSTM(width, hidden, bias=False, batch_first=True, device="meta")
    network.requires_grad_(False).to_empty(device=gates.device)
    network.load_state_dict(
        {"weight_ih_l0": torch.eye(width, device=gates.device), "weight_hh_l0": weight}
    )
    # Past its length a sequence forgets nothing, admits nothing and outputs zero.
    hold = gates.new_full((4, hidden), -_SATURATED)
    hold[1] = _SATURATED
    is_real = torch.arange(steps, device=gates.device) < lengths[:, None]
    output, cell = state.transpose(0, 1).contiguous().split(1)
    outputs, (_, cell) = network(gates.where(is_real[..., None], hold.flatten()), (output, cell))
    latest = torch.cat([output[0, :, None], outputs], dim=1)
    state[:, 0] = latest[torch.arange(sequences, device=gates.device), lengths]
    state[:, 1] = cell[0]
    return outputs
