"""Whisper's operations: Triton kernels for NVIDIA GPUs, and plain torch for every other device."""

import torch

from .operations import Operations

__all__ = ["Operations", "for_device"]


def for_device(device: torch.device) -> Operations:
    """The operations for `device`. An instance keeps scratch memory: use it on one stream only."""
    if device.type == "cuda":
        from .fused import Fused
        from .fused.target import Target

        return Fused(Target.of(device), device)

    from . import reference

    return reference
