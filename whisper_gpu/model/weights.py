"""A checkpoint's tensors, moved to the device in the form that the operations take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from whisper_gpu_kernels.weights import fold_norm


class Affine(NamedTuple):
    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Weights:
    """The tensors under one prefix of Hugging Face's names."""

    read: Callable[[str], Tensor]
    device: torch.device
    dtype: torch.dtype
    prefix: str = ""

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def tensor(self, name: str) -> Tensor:
        return self._stored(name).to(self.dtype)

    def affine(self, name: str) -> Affine:
        return Affine(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def convolution(self, name: str) -> Affine:
        weight, bias = self.affine(name)
        return Affine(weight.mT.contiguous(), bias)

    def after_norm(self, norm: str, *names: str) -> Affine:
        """Layers that read the same normalised input, as one with the norm in it, in float32."""
        layers = [self.projection(name) for name in names]
        weight, bias = (torch.cat(parts) for parts in zip(*layers, strict=True))
        gain, shift = self._stored(f"{norm}.weight"), self._stored(f"{norm}.bias")
        return Affine(*fold_norm(weight, bias, gain, shift))

    def projection(self, name: str) -> Affine:
        """In the stored precision. Keys have no bias, since the softmax would cancel it."""
        weight = self._stored(f"{name}.weight")
        is_key = name.endswith("k_proj")
        return Affine(
            weight, weight.new_zeros(len(weight)) if is_key else self._stored(f"{name}.bias")
        )

    def _stored(self, name: str) -> Tensor:
        return self.read(self.prefix + name).to(self.device)
