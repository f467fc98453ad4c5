"""Read what transformers wrote: safetensors files, and what the files beside them add."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats, layout
from whisper_gpu.model.checkpoints.contents import STANDARD, Contents, Stored
from whisper_gpu.model.checkpoints.vocabulary import read_vocabulary


def read_safetensors(path: Path) -> Contents:
    try:
        file = safe_open(path, framework="pt")
    except (OSError, SafetensorError) as error:
        raise formats.damaged(path, error) from error
    return Contents(
        {
            name: Stored(tuple(file.get_slice(name).get_shape()), partial(file.get_tensor, name))
            for name in file.keys()  # noqa: SIM118
        }
    )


def with_side_files(tensors: Mapping[str, Stored], folder: Path) -> Contents:
    config = layout.read_json(folder / layout.CONFIG)
    if (activation := config.get("activation_function", "gelu")) != "gelu":
        raise ModelError(f"its activation is {activation}, not gelu: {STANDARD}")
    if (folder / layout.ADAPTER_CONFIG).is_file():
        logging.getLogger("whisper_gpu").warning(
            "the adapter in %s is not applied: to use it, merge it into the model", folder
        )
    counts = [config.get(f"{stack}_attention_heads") for stack in ("encoder", "decoder")]
    vocabulary = layout.first_present(folder, layout.VOCABULARIES)
    generation = layout.read_json(folder / layout.GENERATION_CONFIG)
    return Contents(
        tensors,
        head_counts=list(filter(None, counts)),
        alignment_heads=_alignment_heads(generation, folder / layout.GENERATION_CONFIG),
        vocabulary=read_vocabulary(vocabulary) if vocabulary else None,
        is_tuned_to_translate=generation.get("task") == "translate",
    )


def _alignment_heads(generation: Mapping[str, Any], path: Path) -> list[tuple[int, int]]:
    listed = generation.get("alignment_heads") or []
    try:
        return [(int(layer), int(head)) for layer, head in listed]
    except (TypeError, ValueError) as error:
        raise formats.damaged(path, "its alignment_heads are not pairs of numbers") from error
