"""From a model's name, hub id, folder or file to its shape, tokenizer and weights."""

import os

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints.cache import cached_models, openai_copy
from whisper_gpu.model.checkpoints.checkpoint import Checkpoint, tensor_shapes
from whisper_gpu.model.checkpoints.hub import locate
from whisper_gpu.model.checkpoints.official import available_models
from whisper_gpu.model.checkpoints.translation import cannot_translate, check_task

__all__ = [
    "Checkpoint",
    "available_models",
    "cached_models",
    "cannot_translate",
    "check_task",
    "open_checkpoint",
    "tensor_shapes",
]


def open_checkpoint(
    name: str | os.PathLike[str], download_root: str | os.PathLike[str] | None = None
) -> Checkpoint:
    """Find a model, downloading it only if it is not cached. No weight is read yet."""
    from whisper_gpu.model.checkpoints.reading import read_checkpoint  # imports torch

    path = openai_copy(name, download_root) or locate(name, download_root)
    try:
        return read_checkpoint(os.fspath(name), path, download_root)
    except ModelError as error:
        raise ModelError(f"cannot load the model in {path}: {error}") from error
    except OSError as error:
        raise ModelError(f"cannot read the model in {path}: {error}") from error
