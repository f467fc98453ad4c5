"""What one run of the benchmarks measures, as every worker process receives it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

OURS = "whisper-gpu"

Row = dict[str, Any]  # one result, as the JSON holds it


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: Path  # real weights; their tokenizer also serves the random ones
    device: torch.device
    shapes: list[str]
    tokens: int
    speech: list[Path]
    beam: int  # on real speech
    scratch: Path  # removed when the run ends

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        return torch.float16 if self.on_gpu else torch.float32

    @property
    def compute_type(self) -> str:
        return str(self.dtype).removeprefix("torch.")
