"""What one run of the benchmarks measures, as every worker process receives it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from whisper_gpu.api.hardware import ComputeType
from whisper_gpu.model.precision import Precision

OURS = "whisper-gpu"

Row = dict[str, Any]  # one result, as the JSON holds it


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: Path  # real weights; their tokenizer also serves the random ones
    device: torch.device
    compute_type: ComputeType
    shapes: list[str]
    tokens: int
    speech: list[Path]
    beam: int  # on real speech
    scratch: Path  # removed when the run ends

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> Precision:
        return Precision.of(self.compute_type, self.device)

    @property
    def dtype(self) -> torch.dtype:
        return self.precision.dtype
