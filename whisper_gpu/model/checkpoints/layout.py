"""The files of a model in the Hugging Face layout."""

import json
from pathlib import Path
from typing import Any

from whisper_gpu.errors import ModelError

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
# Alternatives, in order of preference.
VOCABULARIES = ("vocab.json", "tokenizer.json")
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def first_present(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def weight_files(folder: Path) -> list[Path]:
    """The single file, or the shards that the index names, whether or not they are there."""
    found = first_present(folder, WEIGHTS)
    if found is None:
        return []
    if found.suffix != ".json":
        return [found]
    shards = read_json(found).get("weight_map", {}).values()
    return [folder / name for name in sorted(set(shards))]


def model_type(folder: Path) -> str | None:
    return read_json(folder / CONFIG).get("model_type")


def read_json(path: Path) -> dict[str, Any]:
    """A side file's contents, or nothing if it is absent: fine-tunes often lack them."""
    if not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> ModelError:
    cause = str(error).partition("\n")[0]
    return ModelError(f"{path.name} is unreadable ({cause}): delete it and download it again")
