"""Read what `torch.save` wrote: openai-whisper's `.pt` files, and `pytorch_model.bin`."""

import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats
from whisper_gpu.model.checkpoints.contents import Contents, Stored

# Where openai-whisper, Lightning and most training scripts keep the weights, if not at the top.
_STATE_KEYS = ("model_state_dict", "state_dict", "model")


def read_pytorch(path: Path) -> Contents:
    saved = _load(path)
    state = next((saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), dict)), saved)
    tensors = {
        str(name): Stored(tuple(tensor.shape), tensor.detach)
        for name, tensor in state.items()
        if isinstance(tensor, torch.Tensor)
    }
    dimensions = saved["dims"] if isinstance(saved.get("dims"), dict) else {}
    counts = [dimensions.get(key) for key in ("n_audio_head", "n_text_head")]
    return Contents(tensors, head_counts=list(filter(None, counts)))


def _load(path: Path) -> dict[str, Any]:
    try:
        _check_archive(path)
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except ModelError:
        raise
    except Exception as error:  # a damaged pickle fails in any way at all
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise ModelError(
                f"{path.name} holds a Python object ({found[1]}), and loading one could run code: "
                "save the model's state_dict() alone"
            ) from error
        raise formats.damaged(path, error) from error
    return saved if isinstance(saved, dict) else {}


def _check_archive(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise formats.damaged(path, "its end is missing")
    with zipfile.ZipFile(path) as archive:
        if not any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise ModelError(
                f"{path.name} is a zip archive that torch did not write: "
                f"unpack it if it holds a model's folder, or {formats.INSTEAD}"
            )
