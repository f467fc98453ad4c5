"""From a model's folder or file to a checkpoint, through the reader of its format."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats, layout
from whisper_gpu.model.checkpoints.cache import CacheRoot
from whisper_gpu.model.checkpoints.checkpoint import Checkpoint
from whisper_gpu.model.checkpoints.contents import Contents, Stored, derive_config, standardise
from whisper_gpu.model.checkpoints.huggingface import read_safetensors, with_side_files
from whisper_gpu.model.checkpoints.pytorch import read_pytorch
from whisper_gpu.model.checkpoints.vocabulary import borrow_tokenizer
from whisper_gpu.tokenizer import Tokenizer


def read_checkpoint(name: str, path: Path, download_root: CacheRoot) -> Checkpoint:
    if path.is_dir() and not layout.weight_files(path):
        path = _only_model(path)
    folder = path if path.is_dir() else path.parent
    # A file stands for its folder if transformers put it there. Others may be among strangers.
    is_folder = path in (folder, *layout.weight_files(folder))
    contents = _read_folder(folder) if is_folder else _read_file(path)
    tensors = standardise(contents.tensors)
    config = derive_config(tensors, contents, name)

    if contents.vocabulary is None:
        tokenizer = borrow_tokenizer(config.n_vocab, folder, download_root)
    else:
        tokenizer = Tokenizer(contents.vocabulary, config.n_vocab)
    return Checkpoint(
        name,
        config,
        tokenizer,
        lambda tensor: tensors[tensor].load(),
        contents.is_tuned_to_translate,
    )


def _read_folder(folder: Path) -> Contents:
    layout.refuse_by_config(folder)
    tensors: dict[str, Stored] = {}
    for path in layout.weight_files(folder):
        tensors |= _read_file(path).tensors
    return with_side_files(tensors, folder)


def _read_file(path: Path) -> Contents:
    contents = _read_format(path)
    tensors = {
        name: Stored(stored.shape, partial(_load_checked, path, name, stored))
        for name, stored in contents.tensors.items()
    }
    return replace(contents, tensors=tensors)


def _load_checked(path: Path, name: str, stored: Stored) -> torch.Tensor:
    tensor = stored.load()
    if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise ModelError(f"{path} is quantised ({tensor.dtype}): choose its unquantised form")
    # An interrupted download can leave a file of full length, with zeros for what never came.
    # The first value nearly always settles it, which saves a pass over the model.
    if name.endswith(".weight") and not (tensor.flatten()[:1].any() or tensor.any()):
        raise formats.damaged(path, f"{name} is all zeros")
    return tensor


def _read_format(path: Path) -> Contents:
    match formats.recognise(path):
        case "safetensors":
            return read_safetensors(path)
        case "pytorch":
            return read_pytorch(path)
        case "ggml":
            from whisper_gpu.model.checkpoints.ggml import read_ggml  # gguf is slow to import

            return read_ggml(path)


def _only_model(folder: Path) -> Path:
    """The one file of weights in a folder that transformers did not write."""
    layout.refuse_by_config(folder)
    found = _model_files(folder, "*") or _model_files(folder, "*/*")
    if len(found) == 1:
        return found[0]
    if not found:
        raise ModelError(f"it holds no weights, such as model.safetensors: {formats.INSTEAD}")
    formats.refuse_if_foreign(found[0])  # an export often comes in several parts
    names = ", ".join(str(path.relative_to(folder)) for path in found[:5])
    raise ModelError(
        f"it holds {len(found)} files of weights and no index of shards: give the path of one "
        f"({names}{', ...' * (len(found) > 5)})"
    )


def _model_files(folder: Path, pattern: str) -> list[Path]:
    paths = (path for path in folder.glob(pattern) if path.suffix in formats.MODEL_SUFFIXES)
    return sorted(path for path in paths if path.name != "training_args.bin")
