"""The files of a model in the Hugging Face layout."""

import json
from pathlib import Path
from typing import Any

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats

ADAPTER_CONFIG = "adapter_config.json"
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


def refuse_by_config(folder: Path) -> None:
    """Refuse a model on the word of its small files, which are downloaded before its weights."""
    config = read_json(folder / CONFIG)
    if "suppress_ids" in config:
        raise ModelError(f"it is {formats.CTRANSLATE2}")
    if (folder / ADAPTER_CONFIG).is_file() and not first_present(folder, WEIGHTS):
        raise ModelError(f"it is {formats.ADAPTER}")
    if "whisper" not in (kind := str(config.get("model_type") or "whisper").lower()):
        raise ModelError(
            f"it is a {kind} model, not Whisper: choose a Whisper model, such as turbo"
        )
    if config.get("quantization_config"):
        raise ModelError("it was quantised for transformers: choose its unquantised form")


def read_json(path: Path) -> dict[str, Any]:
    """A side file's contents, or nothing if it is absent: fine-tunes often lack them."""
    if not path.is_file():
        return {}
    formats.refuse_if_foreign(path)
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise formats.damaged(path, error) from error
