"""The parts that the encoder's and the decoder's layers have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from whisper_gpu_kernels import Operations

from .weights import Affine, Weights


@dataclass(frozen=True)
class Attention:
    project: Affine  # to queries, keys and values; to queries alone when those are cached
    out: Affine

    @classmethod
    def load(cls, layer: Weights, name: str, projections: str) -> "Attention":
        names = [f"{name}.{letter}_proj" for letter in projections]
        return cls(layer.after_norm(f"{name}_layer_norm", *names), layer.affine(f"{name}.out_proj"))

    def add_to(self, x: Tensor, ops: Operations, attend: Callable[[Tensor], Tensor]) -> Tensor:
        """Update the residual stream `x` in place, and return the projections."""
        projected = ops.linear(x, *self.project, normalize=True)
        ops.linear(attend(projected), *self.out, residual=x)
        return projected


@dataclass(frozen=True)
class FeedForward:
    expand: Affine
    contract: Affine

    @classmethod
    def load(cls, layer: Weights) -> "FeedForward":
        return cls(layer.after_norm("final_layer_norm", "fc1"), layer.affine("fc2"))

    def __call__(self, x: Tensor, ops: Operations, residual: Tensor | None) -> Tensor:
        hidden = ops.linear(x, *self.expand, normalize=True, gelu=True)
        return ops.linear(hidden, *self.contract, residual=residual)
