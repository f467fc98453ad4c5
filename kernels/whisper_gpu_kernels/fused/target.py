"""What the launch rules need to know about a GPU."""

from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Target:
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    shared_memory: int  # bytes that one program may use

    @classmethod
    def of(cls, device: torch.device) -> "Target":
        gpu: Any = torch.cuda.get_device_properties(device)
        capability = 10 * gpu.major + gpu.minor
        return cls(capability, gpu.multi_processor_count, gpu.shared_memory_per_block_optin)

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel may start before the one ahead of it has ended."""
        return self.capability >= 90

    @property
    def has_copy_engine(self) -> bool:
        """Whether tensor descriptors are served by hardware (TMA), or become plain loads."""
        return self.capability >= 90

    @property
    def is_hopper(self) -> bool:
        return self.capability == 90
