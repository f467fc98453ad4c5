"""Choosing between the Triton kernels and plain torch."""

import functools
import logging
import sys
from typing import Literal

import torch

from . import reference
from .operations import Operations

Backend = Literal["kernels", "torch"]

OLDEST_CAPABILITY = (8, 0)


def for_device(device: torch.device, backend: Backend | None = None) -> Operations:
    """The operations for `device`. An instance keeps scratch memory: use it on one stream only."""
    if backend == "torch" or not runs_kernels(device):
        return reference
    from .fused import Fused
    from .fused.target import Target

    return Fused(Target.of(device), device)


@functools.cache
def runs_kernels(device: torch.device) -> bool:
    """Warns, once, if a GPU does not."""
    reason = why_no_kernels(device)
    if reason and device.type == "cuda":
        message = "running on %s in plain torch, which is several times slower, because %s"
        logging.getLogger("whisper_gpu.kernels").warning(message, device, reason)
    return reason is None


def why_no_kernels(device: torch.device) -> str | None:
    """The reason that `device` must use plain torch, with its remedy; None if there is none."""
    if device.type != "cuda" or torch.version.hip:
        return "the Triton kernels need an NVIDIA GPU"
    if sys.platform != "linux":
        return "Triton runs only on Linux, which includes WSL"
    capability = torch.cuda.get_device_capability(device)
    if capability < OLDEST_CAPABILITY:
        found, needed = ("{}.{}".format(*each) for each in (capability, OLDEST_CAPABILITY))
        return f"this GPU has compute capability {found}, and the Triton kernels need {needed}"
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # builds Triton's C module, unless that is cached
    except ImportError as error:
        return f"Triton cannot be imported ({error}): run pip install triton"
    except Exception as error:
        cause = " ".join(str(error).split())[:160]
        return f"Triton cannot start ({cause}): it needs a C compiler and Python's headers"
    return None
