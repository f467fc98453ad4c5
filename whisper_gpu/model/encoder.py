"""From log-mel to the audio features that the decoder attends to."""

from dataclasses import dataclass

from torch import Tensor

from whisper_gpu_kernels import Operations

from .blocks import Attention, FeedForward
from .config import ModelConfig
from .precision import Precision
from .weights import Affine, Weights


@dataclass(frozen=True)
class Encoder:
    ops: Operations
    conv1: Affine
    conv2: Affine
    positions: Tensor
    layers: list[tuple[Attention, FeedForward]]
    norm: Affine

    @classmethod
    def load(
        cls, weights: Weights, config: ModelConfig, precision: Precision, ops: Operations
    ) -> "Encoder":
        forms = precision.encoder
        layers = [weights.under(f"layers.{index}") for index in range(config.n_audio_layer)]
        return cls(
            ops,
            weights.convolution("conv1"),
            weights.convolution("conv2"),
            weights.tensor("embed_positions.weight"),
            [
                (
                    Attention.load(each, "self_attn", "qkv", forms, ops),
                    FeedForward.load(each, forms, ops),
                )
                for each in layers
            ],
            weights.affine("layer_norm"),
        )

    def __call__(self, mel: Tensor) -> Tensor:
        """(windows, 3000, n_mels) to (windows, 1500, n_state)"""
        ops = self.ops
        x = ops.conv_gelu(mel, *self.conv1, stride=1)
        x = ops.conv_gelu(x, *self.conv2, stride=2, positions=self.positions)
        windows = x.shape[:2]
        x = x.flatten(0, 1)

        def attend(qkv: Tensor) -> Tensor:
            return ops.encoder_attention(qkv.unflatten(0, windows)).flatten(0, 1)

        for depth, (attention, feed_forward) in enumerate(self.layers, start=1):
            attention.add_to(x, ops, attend)
            # The stream is at its largest at the end, where the norm adds to it in float32.
            update = feed_forward(x, ops, residual=x if depth < len(self.layers) else None)
        return ops.layer_norm(update, *self.norm, residual=x).unflatten(0, windows)
