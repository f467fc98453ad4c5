"""From tokens and cached audio to logits. A prefill and a step are the same pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from whisper_gpu_kernels import Operations
from whisper_gpu_kernels.batch import Batch
from whisper_gpu_kernels.weights import Weight, balance, quantize

from .blocks import Attention, FeedForward
from .config import ModelConfig
from .precision import Forms, Precision
from .weights import Affine, Weights

VOCABULARY_ALIGNMENT = 128  # no vocabulary is a multiple of 16, which wide stores need


@dataclass(frozen=True)
class DecoderLayer:
    text: Attention
    audio: Attention
    feed_forward: FeedForward

    @classmethod
    def load(cls, layer: Weights, forms: Forms, ops: Operations) -> "DecoderLayer":
        return cls(
            Attention.load(layer, "self_attn", "qkv", forms, ops),
            Attention.load(layer, "encoder_attn", "q", forms, ops),
            FeedForward.load(layer, forms, ops),
        )


@dataclass(frozen=True)
class Decoder:
    ops: Operations
    n_vocab: int
    embedding: Tensor
    unembedding: Weight  # the same matrix
    positions: Tensor
    audio_kv: Affine  # every layer's keys and values, as one projection
    layers: list[DecoderLayer]
    norm: Affine

    @classmethod
    def load(
        cls, weights: Weights, config: ModelConfig, precision: Precision, ops: Operations
    ) -> "Decoder":
        layers = [weights.under(f"layers.{index}") for index in range(config.n_text_layer)]
        padding = -config.n_vocab % VOCABULARY_ALIGNMENT
        embedding = F.pad(weights.tensor("embed_tokens.weight"), (0, 0, 0, padding))
        form = precision.logits
        return cls(
            ops,
            config.n_vocab,
            embedding,
            ops.pack(quantize(embedding, form, balance(embedding))) if form else embedding,
            weights.tensor("embed_positions.weight"),
            _stack_audio_projections(layers, config.n_state),
            [DecoderLayer.load(layer, precision.decoder, ops) for layer in layers],
            weights.affine("layer_norm"),
        )

    def remember(self, audio: Tensor, caches: Sequence[Tensor], addresses: Tensor) -> None:
        """Fill each window's cross cache from the encoder's output."""
        self.ops.fill_cross_caches(audio, *self.audio_kv, caches, addresses)

    def __call__(self, batch: Batch, watch: Callable[[int, Tensor], None] | None = None) -> Tensor:
        """(queries, n_state). `watch` sees each layer's index and its queries to the audio."""
        ops = self.ops
        x = ops.embed(batch, self.embedding, self.positions)
        for index, layer in enumerate(self.layers):
            layer.text.add_to(x, ops, partial(ops.self_attention, batch=batch, layer=index))
            q = layer.audio.add_to(x, ops, partial(ops.cross_attention, batch=batch, layer=index))
            layer.feed_forward(x, ops, residual=x)
            if watch:
                watch(index, q)
        return ops.layer_norm(x, *self.norm)

    def logits(self, x: Tensor) -> Tensor:
        """(queries, n_vocab), in float32."""
        return self.ops.logits(x, self.unembedding)[:, : self.n_vocab]


def _stack_audio_projections(layers: Sequence[Weights], n_state: int) -> Affine:
    """Filled in place, because concatenating would hold it twice while memory may be capped."""
    weight = torch.empty(
        len(layers), 2, n_state, n_state, device=layers[0].device, dtype=layers[0].dtype
    )
    bias = weight.new_empty(weight.shape[:3])
    for index, layer in enumerate(layers):
        for kind, name in enumerate(("encoder_attn.k_proj", "encoder_attn.v_proj")):
            weight[index, kind], bias[index, kind] = layer.projection(name)
    return Affine(weight.flatten(0, 2), bias.flatten())
