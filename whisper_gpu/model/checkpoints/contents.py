"""What the readers find in a model's files, and the checks that it is a Whisper we can run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats, official
from whisper_gpu.model.checkpoints.checkpoint import Shape, tensor_shapes
from whisper_gpu.model.config import ModelConfig
from whisper_gpu_kernels.caches import HEAD_SIZE

STANDARD = "choose a model with Whisper's own architecture"

_STEM = "encoder.conv1.weight"
_EMBEDDING = "decoder.embed_tokens.weight"
_OUTPUT = "proj_out.weight"
# Parts of the tensors' names in openai-whisper and whisper.cpp, and Hugging Face's for them.
_RENAMES = {
    "positional_embedding": "embed_positions.weight",
    "token_embedding": "embed_tokens",
    ".blocks.": ".layers.",
    ".attn": ".self_attn",
    ".cross_attn": ".encoder_attn",
    ".query.": ".q_proj.",
    ".key.": ".k_proj.",
    ".value.": ".v_proj.",
    ".out.": ".out_proj.",
    ".mlp.0.": ".fc1.",
    ".mlp.2.": ".fc2.",
    ".mlp_ln.": ".final_layer_norm.",
    "_ln.": "_layer_norm.",
    ".ln_post.": ".layer_norm.",
    ".ln.": ".layer_norm.",
}


class Stored(NamedTuple):
    shape: Shape
    load: Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Contents:
    """The tensors under their writer's names, none of them read yet, and what else is stated."""

    tensors: Mapping[str, Stored]
    head_counts: Sequence[int] = ()  # the encoder's and the decoder's
    alignment_heads: Sequence[tuple[int, int]] = ()
    vocabulary: Mapping[str, int] | None = None
    is_tuned_to_translate: bool = False


def standardise(tensors: Mapping[str, Stored]) -> dict[str, Stored]:
    """The same tensors under the names of `tensor_shapes`."""
    if any(".lora_" in name for name in tensors):
        raise ModelError(f"it is {formats.ADAPTER}")
    if any(".mlp1." in name for name in tensors):
        raise ModelError(f"it is a conversion for MLX, which is not read: {formats.INSTEAD}")
    # Each wrapper that a model was saved in adds to its names: "model.", "module.", "_orig_mod.".
    prefix = next((name.removesuffix(_STEM) for name in tensors if name.endswith(_STEM)), "")
    renamed = {
        _OUTPUT if name.endswith(_OUTPUT) else _rename(name.removeprefix(prefix)): stored
        for name, stored in tensors.items()
    }
    if _OUTPUT in renamed:  # of two tied tensors, a writer may keep either
        renamed.setdefault(_EMBEDDING, renamed[_OUTPUT])
    return renamed


def derive_config(tensors: Mapping[str, Stored], stated: Contents, label: str) -> ModelConfig:
    """The shape that the standardised `tensors` have, checked against what the files state."""
    match [tensors[name].shape for name in (_EMBEDDING, _STEM) if name in tensors]:
        case [(n_vocab, n_state), (_, n_mels, _)]:
            n_head = n_state // HEAD_SIZE
        case _:
            raise ModelError(f"its weights are not Whisper's: {STANDARD}")
    for count in (*stated.head_counts, max(n_head, 1)):
        if count * HEAD_SIZE != n_state:
            raise ModelError(f"its head size is {n_state / count:g}, not {HEAD_SIZE}: {STANDARD}")
    n_audio_layer, n_text_layer = (_count_layers(tensors, name) for name in ("encoder", "decoder"))

    every_head = [(layer, head) for layer in range(n_text_layer) for head in range(n_head)]
    heads = stated.alignment_heads
    # A list that names a missing head was inherited from a larger model, and is wrong as a whole.
    if not heads or not set(heads) <= set(every_head):
        heads = official.alignment_heads((n_vocab, n_state, n_audio_layer, n_text_layer), label)
    heads = tuple(heads or every_head[n_text_layer // 2 * n_head :])

    config = ModelConfig(n_mels, n_vocab, n_state, n_head, n_audio_layer, n_text_layer, heads)
    _check_tensors(config, tensors)
    return config


def _rename(name: str) -> str:
    for openais, standard in _RENAMES.items():
        name = name.replace(openais, standard)
    return name


def _count_layers(names: Iterable[str], stack: str) -> int:
    return len({name.split(".")[2] for name in names if name.startswith(f"{stack}.layers.")})


def _check_tensors(config: ModelConfig, tensors: Mapping[str, Stored]) -> None:
    for name, shape in tensor_shapes(config).items():
        if name not in tensors:
            raise ModelError(f"it lacks the tensor {name}: download it again, or {STANDARD}")
        if tensors[name].shape != shape:
            raise ModelError(f"{name} has shape {tensors[name].shape}, not {shape}: {STANDARD}")
    if _OUTPUT in tensors and not torch.equal(tensors[_OUTPUT].load(), tensors[_EMBEDDING].load()):
        raise ModelError(f"its output projection is not tied to the token embedding: {STANDARD}")
