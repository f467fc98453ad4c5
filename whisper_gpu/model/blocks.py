"""The parts that the encoder's and the decoder's layers have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from whisper_gpu_kernels import Operations
from whisper_gpu_kernels.weights import Form, Weight, balance, bounding_scales, quantize

from .precision import Forms
from .weights import Affine, Weights


class Linear(NamedTuple):
    weight: Weight
    bias: Tensor


@dataclass(frozen=True)
class Attention:
    project: Linear  # to queries, keys and values; to queries alone when those are cached
    out: Linear

    @classmethod
    def load(
        cls, layer: Weights, name: str, projections: str, forms: Forms, ops: Operations
    ) -> "Attention":
        names = [f"{name}.{letter}_proj" for letter in projections]
        project = layer.after_norm(f"{name}_layer_norm", *names)
        return cls(
            _convert(project, forms.project, layer, ops, balance(project.weight)),
            _convert(layer.projection(f"{name}.out_proj"), forms.out, layer, ops),
        )

    def add_to(self, x: Tensor, ops: Operations, attend: Callable[[Tensor], Tensor]) -> Tensor:
        """Update the residual stream `x` in place, and return the projections."""
        projected = ops.linear(x, *self.project, normalize=True)
        ops.linear(attend(projected), *self.out, residual=x)
        return projected


@dataclass(frozen=True)
class FeedForward:
    expand: Linear
    contract: Linear

    @classmethod
    def load(cls, layer: Weights, forms: Forms, ops: Operations) -> "FeedForward":
        expand = layer.after_norm("final_layer_norm", "fc1")
        is_bounded = forms.contract and forms.contract.inputs == "bounded"
        bounding = bounding_scales(*expand) if is_bounded else None
        return cls(
            _convert(expand, forms.expand, layer, ops, balance(expand.weight)),
            _convert(layer.projection("fc2"), forms.contract, layer, ops, bounding),
        )

    def __call__(self, x: Tensor, ops: Operations, residual: Tensor | None) -> Tensor:
        hidden = ops.linear(x, *self.expand, normalize=True, gelu=True, feeds=self.contract.weight)
        return ops.linear(hidden, *self.contract, residual=residual)


def _convert(
    stored: Affine,
    form: Form | None,
    layer: Weights,
    ops: Operations,
    input_scales: Tensor | None = None,
) -> Linear:
    weight, bias = stored.weight, stored.bias.to(layer.dtype)
    if form is None:
        return Linear(weight.to(layer.dtype), bias)
    scales = None if input_scales is None else input_scales.to(layer.dtype)
    return Linear(ops.pack(quantize(weight, form, scales)), bias)
