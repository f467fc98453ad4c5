"""Choosing the device: a GPU that the installed torch can run on, or else the CPU and a reason."""

import glob
import logging
import os
import re
import shutil
import warnings
from typing import Any

import torch

from whisper_gpu.errors import DeviceError

_INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/{}"

_log = logging.getLogger("whisper_gpu")


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device asked for, checked; or a GPU if torch can use one, and otherwise the CPU."""
    name = "auto" if device is None else str(device).lower()
    if name == "auto":
        return _best_device()
    if name == "cpu":
        return torch.device("cpu")
    if name in ("mps", "mps:0"):
        if not torch.backends.mps.is_available():
            raise DeviceError(
                "cannot use mps, because torch finds no Apple GPU: use the device cpu"
            )
        return torch.device("mps", 0)
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not match:
        known = "cpu, mps, cuda, or cuda:N for NVIDIA or AMD GPU number N"
        raise DeviceError(f"unknown device {name!r}: use {known}")
    if (gpu := _usable_gpu()) is None:
        raise DeviceError(f"cannot use {name}, because {why_no_gpu()}, or use the device cpu")
    if match[1] is None:
        return gpu
    if (index := int(match[1])) >= (count := torch.cuda.device_count()):
        raise DeviceError(f"there is no {name}: use a GPU number from 0 to {count - 1}")
    if reason := why_no_code(index):
        raise DeviceError(f"cannot use {name}, because {reason}, or use another device")
    return torch.device("cuda", index)


def _best_device() -> torch.device:
    if gpu := _usable_gpu():
        return gpu
    if torch.backends.mps.is_available():
        return torch.device("mps", 0)
    if torch.cuda.is_available() or _has_nvidia_gpu():
        _log.warning("this machine's GPU is idle, because %s", why_no_gpu())
    return torch.device("cpu")


def _usable_gpu() -> torch.device | None:
    """The current GPU, or failing that the first other one that torch has code for."""
    if not torch.cuda.is_available():
        return None
    with warnings.catch_warnings():  # starting CUDA says what `why_no_code` does, at length
        warnings.filterwarnings("ignore", r"(?s).*(capability|not compatible)", UserWarning)
        current = torch.cuda.current_device()
    usable = (i for i in (current, *range(torch.cuda.device_count())) if not why_no_code(i))
    return next((torch.device("cuda", index) for index in usable), None)


def why_no_code(index: int) -> str | None:
    """torch reports every GPU that the driver sees, but crashes on one it was not built for."""
    gpu: Any = torch.cuda.get_device_properties(index)
    built = torch.cuda.get_arch_list()
    lacks = f"torch {torch.__version__} has no code for the {gpu.name}"
    if torch.version.hip:
        wanted = gpu.gcnArchName.partition(":")[0]
        if wanted in built or not all(re.fullmatch(r"gfx\w+", each) for each in built):
            return None  # the other kinds of entry stand for whole families
        return f"{lacks} ({wanted}): install a ROCm build of torch that lists it"
    capability = 10 * gpu.major + gpu.minor
    codes = [(kind, int(n)) for kind, n in re.findall(r"(sm|compute)_(\d+)", " ".join(built))]
    # Machine code runs on later cards of its generation; the driver compiles PTX for any later one.
    if not codes or any(
        code <= capability and (kind == "compute" or code // 10 == gpu.major)
        for kind, code in codes
    ):
        return None
    lacks += f" (compute capability {gpu.major}.{gpu.minor})"
    if capability < 50:
        return f"{lacks}, and neither has any other torch that is recent enough"
    build = "cu126" if capability < 100 else "cu130"
    return f"{lacks}: for a build that has, run {_INSTALL.format(build)}"


def why_no_gpu() -> str:
    if torch.cuda.is_available() and (reason := why_no_code(torch.cuda.current_device())):
        return reason
    if torch.version.hip:
        return f"torch finds no AMD GPU with ROCm {torch.version.hip}: check its driver"
    if not _has_nvidia_gpu():
        return "no NVIDIA GPU was found: install its driver if there is one"
    if torch.version.cuda is None:
        return "this torch was built without CUDA: install a CUDA build from pytorch.org"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU: unset it"
    return f"torch cannot start CUDA {torch.version.cuda}: check or update the NVIDIA driver"


def _has_nvidia_gpu() -> bool:
    return bool(glob.glob("/dev/nvidia[0-9]*") or shutil.which("nvidia-smi"))
