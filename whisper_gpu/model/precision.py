"""What each compute type means for every kind of layer. docs/precision.md has the reasons."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from whisper_gpu_kernels.caches import CacheLayout
from whisper_gpu_kernels.target import Target, is_nvidia
from whisper_gpu_kernels.weights import FLOAT8, Form

from .config import ModelConfig


class Forms(NamedTuple):
    """For each linear layer of a block, its 8-bit form, or None to leave it unquantised."""

    project: Form | None = None  # to queries, keys and values
    out: Form | None = None
    expand: Form | None = None
    contract: Form | None = None


_WIDE, _ROWS = Form(torch.int8, "wide"), Form(torch.int8, "rows")
UNQUANTIZED = Forms()
WEIGHTS_ONLY = Forms(_WIDE, _WIDE, _WIDE, _WIDE)
INT8_PRODUCTS = Forms(_ROWS, None, _ROWS, _ROWS)
# After a norm, int8 has half the error of float8. After GELU it has no less, and float8 needs no
# pass over the widest tensor to find its scales.
MIXED_PRODUCTS = INT8_PRODUCTS._replace(contract=Form(FLOAT8, "bounded"))


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: torch.dtype  # of the activations, and of whatever is not quantised
    encoder: Forms = UNQUANTIZED
    decoder: Forms = UNQUANTIZED
    logits: Form | None = None
    int8_audio: bool = False  # the cross-attention cache

    @classmethod
    def of(cls, compute_type: str, device: torch.device) -> "Precision":
        if compute_type != "int8":
            return cls(compute_type, getattr(torch, compute_type))
        if device.type == "cpu":
            return cls("int8", torch.float32, INT8_PRODUCTS, WEIGHTS_ONLY, logits=_WIDE)
        return cls.int8_on_gpu(has_float8=is_nvidia(device) and Target.of(device).has_float8)

    @classmethod
    def int8_on_gpu(cls, *, has_float8: bool) -> "Precision":
        encoder = MIXED_PRODUCTS if has_float8 else INT8_PRODUCTS
        return cls("int8", torch.float16, encoder, WEIGHTS_ONLY, int8_audio=True)

    def for_torch(self) -> "Precision":
        """On a GPU, torch's own operations gain nothing from 8 bits but room for the weights."""
        if self.name != "int8":
            return self
        return replace(self, encoder=WEIGHTS_ONLY, int8_audio=False)

    def layout(self, config: ModelConfig, device: torch.device) -> CacheLayout:
        shape = config.n_text_layer, config.n_head, config.n_audio_ctx
        return CacheLayout(*shape, self.dtype, device, self.int8_audio)

    def weight_bytes(self, config: ModelConfig) -> int:
        def size(forms: Forms, squares: tuple[int, ...]) -> int:
            return sum(n * (1 if form else wide) for form, n in zip(forms, squares, strict=True))

        state, wide = config.n_state, self.dtype.itemsize
        encoder = size(self.encoder, (3, 1, 4, 4)) * config.n_audio_layer + 3 * wide
        decoder = (size(self.decoder, (4, 2, 4, 4)) + 2 * wide) * config.n_text_layer
        vectors = wide * (
            config.n_vocab + config.n_audio_ctx + config.n_text_ctx + 3 * config.n_mels
        )
        vectors += config.n_vocab if self.logits else 0
        return ((encoder + decoder) * state + vectors) * state
