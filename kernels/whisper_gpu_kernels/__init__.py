"""Whisper's operations: Triton kernels for NVIDIA GPUs, and plain torch for every other device."""

from .operations import Operations
from .support import for_device

__all__ = ["Operations", "for_device"]
