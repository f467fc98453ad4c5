"""Recognise a model's file by its first bytes, and say what to do about one that cannot be read."""

import re
from pathlib import Path
from typing import Literal

from whisper_gpu.errors import ModelError

Format = Literal["safetensors", "pytorch", "ggml"]

# These say only which files are worth a look: the bytes decide the format.
MODEL_SUFFIXES = (".bin", ".ckpt", ".gguf", ".npz", ".onnx", ".pt", ".pth", ".safetensors")

INSTEAD = (
    "use a name such as turbo, or the model as saved by transformers, openai-whisper or whisper.cpp"
)
CTRANSLATE2 = f"a CTranslate2 conversion for faster-whisper, which is not read: {INSTEAD}"
ADAPTER = (
    "a LoRA adapter that is not merged into its base model: "
    "call peft's merge_and_unload() and save_pretrained(), then give that folder"
)

_READ: dict[Format, bytes] = {
    "ggml": rb"lmgg",
    "safetensors": rb".{4}\0{4}\{",  # the header's length, then its JSON
    "pytorch": rb"PK\x03\x04",  # a zip
}
_REFUSED = {
    rb"GGUF": f"a GGUF file, which is not read: {INSTEAD}",
    rb"\x80.{1,10}\x8a\x0a\x6c\xfc": (
        "in the format of torch 1.5 and earlier, which is not read: "
        "save it again with torch.save(torch.load(old_path), new_path)"
    ),
    rb".{6}\w+Spec\0": CTRANSLATE2,
    rb"\x08[\x03-\x1f][\x12\x28\x3a\x42]": f"an ONNX export, which is not read: {INSTEAD}",
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself: run git lfs pull there",
    rb"(?i)\s*<(!doctype|html)": "a web page: download the file itself, by its download link",
}
_HEAD_BYTES = 64


def recognise(path: Path) -> Format:
    head = _head(path)
    for name, pattern in _READ.items():
        if re.match(pattern, head, re.DOTALL):
            return name
    refuse_if_foreign(path)
    if len(head) < _HEAD_BYTES and not head.startswith(b"{"):
        raise damaged(path, f"it has {len(head)} bytes")
    raise ModelError(f"{path.name} is unreadable as a model, being in no known format: {INSTEAD}")


def refuse_if_foreign(path: Path) -> None:
    head = _head(path)
    for pattern, description in _REFUSED.items():
        if re.match(pattern, head, re.DOTALL):
            raise ModelError(f"{path.name} is {description}")


def damaged(path: Path, cause: object) -> ModelError:
    # In the hub's cache a file is a link, and deleting it would bring the same bytes back.
    in_cache = path.parent.parent.name == "snapshots"
    remedy = f"delete {path.parents[2]} and run again" if in_cache else "download or copy it again"
    cause = str(cause).partition("\n")[0].partition(". ")[0]
    return ModelError(f"{path.name} is unreadable, being truncated or damaged ({cause}): {remedy}")


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except FileNotFoundError as error:
        raise ModelError(f"{path.name} is missing: download or copy the model again") from error
    except OSError as error:
        raise ModelError(f"{path.name} is unreadable ({error.strerror}): check it") from error
