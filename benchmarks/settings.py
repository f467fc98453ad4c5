"""What one run of the benchmarks measures, as every worker process receives it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from whisper_gpu.api.hardware import ComputeType
from whisper_gpu.model.precision import Precision
from whisper_gpu_kernels import Backend

OURS = "whisper-gpu"
# What the product runs on: its own choice, the kernels as an older card gets them, or torch.
PATHS = ("default", "sm_80", "sm_86", "sm_89", "torch")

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
    path: str = "default"
    recordings: Sequence[Path] = ()  # long ones, for the real work
    clips: Path | None = None  # a folder, likewise

    @property
    def system(self) -> str:
        """The product's name in the tables."""
        return OURS if self.path == "default" else f"{OURS}, {self.path}"

    def take_path(self) -> Backend | None:
        """Set this process up for the path, and return the backend to ask for."""
        if self.path.startswith("sm_"):
            os.environ["TRITON_OVERRIDE_ARCH"] = self.path.replace("_", "")
            return "kernels"
        if self.path == "torch":
            return "torch"
        return None

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def precision(self) -> Precision:
        return Precision.of(self.compute_type, self.device)

    @property
    def dtype(self) -> torch.dtype:
        return self.precision.dtype
