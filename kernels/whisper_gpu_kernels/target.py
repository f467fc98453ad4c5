"""What the launch rules need to know about a GPU."""

import os
from dataclasses import dataclass
from typing import Any

import torch

# Bytes that one program may use, by compute capability.
SHARED_MEMORY = {80: 166912, 86: 101376, 89: 101376, 90: 232448, 100: 232448, 120: 101376}


@dataclass(frozen=True)
class Target:
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    shared_memory: int  # bytes that one program may use
    # Small batches are faster with their sums split between programs or warps, which rounds
    # differently. With this, every batch sums as a large one does, so no result depends on it.
    repeatable: bool = False

    @classmethod
    def of(cls, device: torch.device, repeatable: bool = False) -> "Target":
        """With TRITON_OVERRIDE_ARCH=sm86, Triton makes that card's code, so the rules follow."""
        gpu: Any = torch.cuda.get_device_properties(device)
        capability, shared_memory = 10 * gpu.major + gpu.minor, gpu.shared_memory_per_block_optin
        if older := os.environ.get("TRITON_OVERRIDE_ARCH"):
            capability = int(older.removeprefix("sm"))
            shared_memory = min(shared_memory, SHARED_MEMORY.get(capability, shared_memory))
        return cls(capability, gpu.multi_processor_count, shared_memory, repeatable)

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel may start before the one ahead of it has ended."""
        return self.capability >= 90

    @property
    def has_float8(self) -> bool:
        return self.capability >= 89

    @property
    def is_hopper(self) -> bool:
        """Hopper's products read shared memory, which its copy engine (TMA) fills.

        Every other card gets Ampere's kind of code, with plain pointers and asynchronous copies.
        Later cards have a copy engine too, but code that uses theirs has never been tested.
        """
        return self.capability == 90


def is_nvidia(device: torch.device) -> bool:
    """torch's ROCm build calls an AMD card "cuda" too."""
    return device.type == "cuda" and not torch.version.hip
