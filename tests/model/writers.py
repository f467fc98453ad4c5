"""Write a checkpoint as openai-whisper and whisper.cpp's converter would."""

import struct
from dataclasses import asdict

import gguf
import numpy as np
import torch
from whisper.audio import mel_filters
from whisper.tokenizer import get_encoding

QUANTISED = {"q4_0": 2, "q4_1": 3, "q5_0": 8, "q5_1": 9, "q8_0": 7}
FILE_TYPES = {"f32": 0, "f16": 1, **{name: 2000 + code for name, code in QUANTISED.items()}}


def write_pt(model, path):
    """`model` is openai-whisper's. Its own files are in half precision."""
    state = {name: tensor.half().cpu() for name, tensor in model.state_dict().items()}
    torch.save({"dims": asdict(model.dims), "model_state_dict": state}, path)
    return path


def write_ggml(model, path, kind="f16", file_type=None):
    sizes = model.dims
    header = [sizes.n_vocab]
    for stack in ("audio", "text"):
        header += [getattr(sizes, f"n_{stack}_{x}") for x in ("ctx", "state", "head", "layer")]
    header += [sizes.n_mels, FILE_TYPES[kind] if file_type is None else file_type]
    filters = mel_filters("cpu", sizes.n_mels).numpy()
    pieces = get_encoding("multilingual" if model.is_multilingual else "gpt2")._mergeable_ranks
    with open(path, "wb") as file:
        file.write(b"lmgg" + _integers(*header, *filters.shape) + filters.tobytes())
        file.write(_integers(len(pieces)))
        file.writelines(_integers(len(piece)) + piece for piece in pieces)
        for name, tensor in model.state_dict().items():
            file.write(_record(name, tensor.float().cpu().numpy(), kind))
    return path


def _record(name, values, kind):
    if values.ndim == 1 or "positional" in name:
        kind = "f32"
    elif values.ndim == 3 and kind in QUANTISED:
        kind = "f16"
    if "conv" in name and values.ndim == 1:
        values = values[:, np.newaxis]
    code = gguf.GGMLQuantizationType[kind.upper()]
    header = _integers(values.ndim, len(name), code, *values.shape[::-1])
    return header + name.encode() + gguf.quantize(values, code).tobytes()


def _integers(*values):
    return struct.pack(f"<{len(values)}i", *values)
