"""Read whisper.cpp's `.bin` files: a header, mel filters, the vocabulary, then the tensors.

Every integer is 32 bits and little-endian. Nothing is aligned, and there is no index.
"""

import math
import struct
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import formats
from whisper_gpu.model.checkpoints.checkpoint import Shape
from whisper_gpu.model.checkpoints.contents import STANDARD, Contents, Stored
from whisper_gpu.tokenizer import spell

# The types that are read, each with the first version of ggml's quantisation that lays it out as
# today. Version 1 reordered the bits of a block, and version 2 halved some blocks' scales.
_SINCE_VERSION = {
    Type.F32: 0,
    Type.F16: 0,
    Type.Q4_0: 2,
    Type.Q4_1: 2,
    Type.Q5_0: 1,
    Type.Q5_1: 1,
    Type.Q8_0: 2,
}


class _Header(NamedTuple):
    magic: int
    n_vocab: int
    n_audio_ctx: int
    n_audio_state: int
    n_audio_head: int
    n_audio_layer: int
    n_text_ctx: int
    n_text_state: int
    n_text_head: int
    n_text_layer: int
    n_mels: int
    file_type: int  # 1000 * the version of the quantisation + the type of most tensors
    n_filters: int
    filter_length: int


class _Cursor:
    """A file that is never read past its end, whatever a damaged length asks for."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file, self._size = path, file, path.stat().st_size

    @property
    def remaining(self) -> int:
        return self._size - self._file.tell()

    def take(self, n_bytes: int) -> bytes:
        return self._file.read(self._available(n_bytes))

    def integers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self.take(4 * count))

    def skip(self, n_bytes: int) -> int:
        """Returns the offset of what was skipped."""
        return self._file.seek(self._available(n_bytes), 1) - n_bytes

    def _available(self, n_bytes: int) -> int:
        if n_bytes > self.remaining:
            raise formats.damaged(self.path, f"it ends early, at byte {self._size}")
        return n_bytes


def read_ggml(path: Path) -> Contents:
    with path.open("rb") as file:
        cursor = _Cursor(path, file)
        header = _Header(*cursor.integers(len(_Header._fields)))
        if header.n_filters != header.n_mels or not all(header[:11]):
            raise ModelError(f"it is a ggml file, but not Whisper's: {STANDARD}")
        cursor.skip(4 * header.n_filters * header.filter_length)  # the same for every model
        (n_tokens,) = cursor.integers(1)
        vocabulary = {spell(cursor.take(*cursor.integers(1))): token for token in range(n_tokens)}
        # With no index, only the count shows a file that was cut between two tensors.
        n_tensors = 11 + 15 * header.n_audio_layer + 24 * header.n_text_layer
        tensors: dict[str, Stored] = {}
        while cursor.remaining or len(tensors) < n_tensors:
            name, stored = _next_tensor(cursor, header.file_type // 1000)
            tensors[name] = stored
    return Contents(tensors, (header.n_audio_head, header.n_text_head), vocabulary=vocabulary)


def _next_tensor(cursor: _Cursor, version: int) -> tuple[str, Stored]:
    n_dimensions, name_length, type_code = cursor.integers(3)
    if not 1 <= n_dimensions <= 4 or type_code not in list(Type):
        raise formats.damaged(cursor.path, "a tensor's header makes no sense")
    kind = _readable(Type(type_code), version)
    shape = cursor.integers(n_dimensions)[::-1]
    name = cursor.take(name_length).decode(errors="replace")
    if name.endswith(".bias"):  # those of the convolutions are stored as columns
        shape = (math.prod(shape),)
    block_size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    n_bytes = math.prod(shape) // block_size * block_bytes
    offset = cursor.skip(n_bytes)
    return name, Stored(shape, partial(_load, cursor.path.absolute(), offset, n_bytes, kind, shape))


def _readable(kind: Type, version: int) -> Type:
    if kind not in _SINCE_VERSION:
        names = ", ".join(known.name.lower() for known in _SINCE_VERSION)
        raise ModelError(
            f"it holds {kind.name.lower()} tensors, which are not read: use a file in {names}"
        )
    if version < _SINCE_VERSION[kind]:
        raise ModelError(
            f"it holds {kind.name.lower()} tensors in a layout that whisper.cpp dropped in May "
            "2023: download the model again, or use its f16 file"
        )
    return kind


def _load(path: Path, offset: int, n_bytes: int, kind: Type, shape: Shape) -> torch.Tensor:
    rows = np.fromfile(path, np.uint8, n_bytes, offset=offset).reshape(shape[0], -1)
    values = rows.view(np.float16) if kind == Type.F16 else gguf.dequantize(rows, kind)
    return torch.from_numpy(values).reshape(shape)
