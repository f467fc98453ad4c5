"""Read a folder that transformers wrote. The weights decide the shape; side files add the rest."""

import logging
import pickle
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import layout
from whisper_gpu.model.checkpoints.cache import CacheRoot
from whisper_gpu.model.checkpoints.checkpoint import Checkpoint, Shape, tensor_shapes
from whisper_gpu.model.checkpoints.hub import standard_vocabulary
from whisper_gpu.model.config import ModelConfig
from whisper_gpu.tokenizer import ENGLISH_ONLY_N_VOCAB, Tokenizer
from whisper_gpu_kernels.caches import HEAD_SIZE

_EMBEDDING = "decoder.embed_tokens.weight"
_OUTPUT = "proj_out.weight"
_STANDARD = "choose a model with Whisper's own architecture"


class _Stored(NamedTuple):
    shape: Shape
    load: Callable[[], torch.Tensor]


def read_folder(name: str, folder: Path, download_root: CacheRoot) -> Checkpoint:
    tensors = _index_tensors(folder)
    config = _derive_config(folder, tensors)
    _check_architecture(folder, config)
    _check_tensors(config, tensors)

    def read(tensor_name: str) -> torch.Tensor:
        tensor = tensors[tensor_name].load()
        if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            raise ModelError(f"{name} is quantised ({tensor.dtype}): choose its unquantised form")
        return tensor

    vocabulary = _read_vocabulary(folder, config.n_vocab, download_root)
    return Checkpoint(name, config, Tokenizer(vocabulary, config.n_vocab), read)


def _index_tensors(folder: Path) -> dict[str, _Stored]:
    files = layout.weight_files(folder)
    if not files:
        raise ModelError(
            "it has no model.safetensors or pytorch_model.bin: give a model saved by transformers, "
            "not one converted for CTranslate2 or whisper.cpp, nor an unmerged adapter"
        )
    tensors: dict[str, _Stored] = {}
    for path in files:
        try:
            tensors |= _index_safetensors(path) if path.suffix != ".bin" else _index_pickle(path)
        except (OSError, EOFError, RuntimeError, SafetensorError, pickle.PickleError) as error:
            raise layout.damaged(path, error) from error
    tensors = {name.removeprefix("model."): stored for name, stored in tensors.items()}
    if _OUTPUT in tensors:  # of two tied tensors, a writer may keep either
        tensors.setdefault(_EMBEDDING, tensors[_OUTPUT])
    return tensors


def _index_safetensors(path: Path) -> dict[str, _Stored]:
    file = safe_open(path, framework="pt")
    return {
        name: _Stored(tuple(file.get_slice(name).get_shape()), partial(file.get_tensor, name))
        for name in file.keys()  # noqa: SIM118
    }


def _index_pickle(path: Path) -> dict[str, _Stored]:
    state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return {name: _Stored(tuple(tensor.shape), tensor.detach) for name, tensor in state.items()}


def _derive_config(folder: Path, tensors: dict[str, _Stored]) -> ModelConfig:
    if _EMBEDDING not in tensors or "encoder.conv1.weight" not in tensors:
        raise ModelError(f"its weights are not Whisper's: {_STANDARD}")
    n_vocab, n_state = tensors[_EMBEDDING].shape
    n_head = n_state // HEAD_SIZE
    n_text_layer = _count_layers(tensors, "decoder")
    return ModelConfig(
        n_mels=tensors["encoder.conv1.weight"].shape[1],
        n_vocab=n_vocab,
        n_state=n_state,
        n_head=n_head,
        n_audio_layer=_count_layers(tensors, "encoder"),
        n_text_layer=n_text_layer,
        alignment_heads=_alignment_heads(folder, n_text_layer, n_head),
    )


def _count_layers(names: Iterable[str], stack: str) -> int:
    return len({name.split(".")[2] for name in names if name.startswith(f"{stack}.layers.")})


def _alignment_heads(folder: Path, n_layer: int, n_head: int) -> tuple[tuple[int, int], ...]:
    listed = layout.read_json(folder / layout.GENERATION_CONFIG).get("alignment_heads") or []
    # A list that names a missing head was inherited from a larger model, and is wrong as a whole.
    if listed and all(0 <= layer < n_layer and 0 <= head < n_head for layer, head in listed):
        return tuple((layer, head) for layer, head in listed)
    return tuple((layer, head) for layer in range(n_layer // 2, n_layer) for head in range(n_head))


def _check_architecture(folder: Path, config: ModelConfig) -> None:
    """Refuse what the tensors' shapes would not reveal."""
    stated = layout.read_json(folder / layout.CONFIG)
    for key in ("encoder_attention_heads", "decoder_attention_heads"):
        n_head = stated.get(key) or max(config.n_head, 1)
        if n_head * HEAD_SIZE != config.n_state:
            size = config.n_state / n_head
            raise ModelError(f"its head size is {size:g}, not {HEAD_SIZE}: {_STANDARD}")
    if (activation := stated.get("activation_function", "gelu")) != "gelu":
        raise ModelError(f"its activation is {activation}, not gelu: {_STANDARD}")


def _check_tensors(config: ModelConfig, tensors: dict[str, _Stored]) -> None:
    for name, shape in tensor_shapes(config).items():
        if name not in tensors:
            raise ModelError(f"it lacks the tensor {name}: download it again, or {_STANDARD}")
        if tensors[name].shape != shape:
            raise ModelError(f"{name} has shape {tensors[name].shape}, not {shape}: {_STANDARD}")
    if _OUTPUT in tensors and not torch.equal(tensors[_OUTPUT].load(), tensors[_EMBEDDING].load()):
        raise ModelError(f"its output projection is not tied to the token embedding: {_STANDARD}")


def _read_vocabulary(folder: Path, n_vocab: int, download_root: CacheRoot) -> dict[str, int]:
    path = layout.first_present(folder, layout.VOCABULARIES)
    if path is None:
        logging.getLogger("whisper_gpu").info("%s has no vocabulary file: using OpenAI's", folder)
        path = standard_vocabulary(n_vocab != ENGLISH_ONLY_N_VOCAB, download_root)
    contents = layout.read_json(path)
    return contents if path.name == "vocab.json" else contents.get("model", {}).get("vocab", {})
