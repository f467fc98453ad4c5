"""Whether the Triton kernels can run on a device."""

import sys

import torch

OLDEST_CAPABILITY = (8, 0)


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
