"""From a model's name, hub id or folder to its shape, tokenizer and weights."""

import os

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints.cache import cached_models
from whisper_gpu.model.checkpoints.checkpoint import Checkpoint, tensor_shapes
from whisper_gpu.model.checkpoints.hub import locate
from whisper_gpu.model.checkpoints.official import available_models

__all__ = ["Checkpoint", "available_models", "cached_models", "open_checkpoint", "tensor_shapes"]


def open_checkpoint(
    name: str | os.PathLike[str], download_root: str | os.PathLike[str] | None = None
) -> Checkpoint:
    """Find a model, downloading it only if it is not cached. No weight is read yet."""
    from whisper_gpu.model.checkpoints.huggingface import read_folder  # imports torch

    folder = locate(name, download_root)
    try:
        return read_folder(os.fspath(name), folder, download_root)
    except ModelError as error:
        raise ModelError(f"cannot load the model in {folder}: {error}") from error
