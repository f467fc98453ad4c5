"""Choosing between the Triton kernels and torch's own operations."""

import functools
import logging
import sys
import threading
from typing import Literal

import torch

from . import batched, reference
from .operations import Operations
from .target import Target, is_nvidia

Backend = Literal["kernels", "torch"]

OLDEST_CAPABILITY = (8, 0)

log = logging.getLogger("whisper_gpu.kernels")


def for_device(
    device: torch.device, backend: Backend | None = None, repeatable: bool = False
) -> Operations:
    """The operations for `device`. An instance keeps scratch memory: use it on one stream only."""
    if device.type == "cpu":
        return reference
    if backend == "torch" or not runs_kernels(device):
        return batched
    from .fused import Fused

    return Fused(Target.of(device, repeatable), device)


@functools.cache
def runs_kernels(device: torch.device) -> bool:
    """Warns, once, if an NVIDIA GPU does not."""
    reason = why_no_kernels(device)
    if reason and is_nvidia(device):
        warn_of_torch_path(device, reason)
    return reason is None


def warn_of_torch_path(device: torch.device, reason: str) -> None:
    log.warning("running on %s with torch's slower operations, because %s", device, reason)


def why_no_kernels(device: torch.device) -> str | None:
    """The reason that `device` must use torch's operations, with its remedy; or None."""
    if not is_nvidia(device):
        return "the Triton kernels need an NVIDIA GPU"
    capability = torch.cuda.get_device_capability(device)
    if capability < OLDEST_CAPABILITY:
        found, needed = ("{}.{}".format(*each) for each in (capability, OLDEST_CAPABILITY))
        return f"this GPU has compute capability {found}, and the Triton kernels need {needed}"
    try:
        from triton.runtime import cache, driver

        from . import fused  # noqa: F401 (an old Triton lacks names that the kernels import)

        # Before its first launch Triton hashes its own library, which can overlap other loading.
        threading.Thread(target=cache.triton_key, name="whisper-gpu-triton", daemon=True).start()
        driver.active.get_current_target()  # builds Triton's C module, unless that is cached
    except ImportError as error:
        package = "triton-windows" if sys.platform == "win32" else "triton"
        return f"Triton cannot be imported ({_in_one_line(error)}): run pip install -U {package}"
    except Exception as error:
        cause = _in_one_line(error)
        return f"Triton cannot start ({cause}): it needs a C compiler and Python's headers"
    return None


def describe_failure(error: Exception) -> str:
    return f"a kernel failed to start ({type(error).__name__}: {_in_one_line(error)})"


def _in_one_line(error: Exception) -> str:
    """A compiler's error may quote a page of source, and name its cause only at the end."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 240 else f"{text[:80]} ... {text[-150:]}"
