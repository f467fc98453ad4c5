"""The fixed work: seeded random weights at real shapes, and the cases that are timed on them."""

import math
import zlib
from typing import NamedTuple

import torch

from whisper_gpu.audio import N_FRAMES
from whisper_gpu.model.checkpoints import Checkpoint, tensor_shapes
from whisper_gpu.model.config import ModelConfig
from whisper_gpu.tokenizer import Tokenizer

N_TOKENS = 100  # generated for each window


class Case(NamedTuple):
    shape: str
    windows: int
    beam: int


CASES = (
    Case("large-v3", 1, 1),
    Case("large-v3", 1, 5),
    Case("large-v3", 128, 1),
    Case("large-v3", 32, 5),
    Case("turbo", 1, 1),
    Case("turbo", 128, 1),
    Case("tiny", 1, 1),
    Case("tiny", 2, 5),
)


def _shape(n_mels: int, n_head: int, n_audio_layer: int, n_text_layer: int) -> ModelConfig:
    return ModelConfig(
        n_mels=n_mels,
        n_vocab=51865,  # tiny's, so that its tokenizer serves every shape
        n_state=64 * n_head,
        n_head=n_head,
        n_audio_layer=n_audio_layer,
        n_text_layer=n_text_layer,
        alignment_heads=tuple((n_text_layer - 1, head) for head in range(6)),
    )


SHAPES = {
    "large-v3": _shape(n_mels=128, n_head=20, n_audio_layer=32, n_text_layer=32),
    "turbo": _shape(n_mels=128, n_head=20, n_audio_layer=32, n_text_layer=4),
    "tiny": _shape(n_mels=80, n_head=6, n_audio_layer=4, n_text_layer=4),
}


def random_checkpoint(shape: str, tokenizer: Tokenizer, device: torch.device) -> Checkpoint:
    """float16 weights made on `device` as they are read. A name always gives the same tensor."""
    config = SHAPES[shape]
    sizes = tensor_shapes(config)

    def read(name: str) -> torch.Tensor:
        size = sizes[name]
        generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
        # Matrices shrink their input a little, so activations stay near 1 through 32 layers.
        deviation = 0.7 / math.sqrt(math.prod(size[1:])) if len(size) > 1 else 0.02
        mean = 1.0 if name.endswith("layer_norm.weight") else 0.0
        tensor = torch.empty(size, dtype=torch.float16, device=device)
        return tensor.normal_(mean, deviation, generator=generator)

    return Checkpoint(shape, config, tokenizer, read)


def random_mel(windows: int, n_mels: int, device: torch.device) -> torch.Tensor:
    """(windows, n_mels, N_FRAMES) in float32, with about the spread of real input."""
    generator = torch.Generator(device).manual_seed(0)
    return torch.randn(windows, n_mels, N_FRAMES, device=device, generator=generator) / 2
