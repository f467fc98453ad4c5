"""How much memory a GPU has to give, and knowing when it has run out."""

import re
import sys
from pathlib import Path
from typing import Any

import torch


def free_bytes(device: torch.device) -> int:
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if shares_system_memory(device) and sys.platform == "linux" and not torch.version.hip:
        # CUDA counts the file cache as taken, though Linux gives it up on demand.
        available = re.findall(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
        return 1024 * int(available[0]) + cached
    return torch.cuda.mem_get_info(device)[0] + cached


def shares_system_memory(device: torch.device) -> bool:
    """As a Mac's GPU does, a Jetson's, a DGX Spark's and one that is built into a processor."""
    if device.type == "mps":
        return True
    gpu: Any = torch.cuda.get_device_properties(device)
    return bool(gpu.is_integrated)


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocator has an error of its own; CUDA and its libraries only have a message."""
    causes = "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED"
    return isinstance(error, RuntimeError) and any(cause in str(error) for cause in causes)
