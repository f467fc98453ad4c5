"""What every reader of a checkpoint format returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from whisper_gpu.model.checkpoints.translation import translates
from whisper_gpu.model.config import ModelConfig
from whisper_gpu.tokenizer import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: ModelConfig
    tokenizer: Tokenizer
    read: Callable[[str], "Tensor"]  # one tensor as stored, by its name in `tensor_shapes`
    is_tuned_to_translate: bool = False  # its own files say so

    @property
    def can_translate(self) -> bool:
        config = self.config
        by_shape = translates(config.n_vocab, config.n_audio_layer, config.n_text_layer)
        return by_shape or (self.is_tuned_to_translate and self.tokenizer.is_multilingual)


def tensor_shapes(config: ModelConfig) -> dict[str, Shape]:
    """Every tensor of a model, under Hugging Face's names without their `model.` prefix."""
    width = config.n_state
    shapes: dict[str, Shape] = {
        "encoder.embed_positions.weight": (config.n_audio_ctx, width),
        "decoder.embed_positions.weight": (config.n_text_ctx, width),
        "decoder.embed_tokens.weight": (config.n_vocab, width),
    }

    def add(module: str, *weight: int) -> None:
        shapes[f"{module}.weight"] = weight
        if not module.endswith("k_proj"):
            shapes[f"{module}.bias"] = weight[:1]

    add("encoder.conv1", width, config.n_mels, 3)
    add("encoder.conv2", width, width, 3)
    for stack, n_layer, attentions in (
        ("encoder", config.n_audio_layer, ["self_attn"]),
        ("decoder", config.n_text_layer, ["self_attn", "encoder_attn"]),
    ):
        for layer in (f"{stack}.layers.{index}" for index in range(n_layer)):
            for attention in attentions:
                add(f"{layer}.{attention}_layer_norm", width)
                for projection in ("q_proj", "k_proj", "v_proj", "out_proj"):
                    add(f"{layer}.{attention}.{projection}", width, width)
            add(f"{layer}.final_layer_norm", width)
            add(f"{layer}.fc1", 4 * width, width)
            add(f"{layer}.fc2", width, 4 * width)
        add(f"{stack}.layer_norm", width)
    return shapes
