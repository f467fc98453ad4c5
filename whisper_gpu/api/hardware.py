"""Choosing the device, the precision and the default model, and reading limits on memory."""

import glob
import logging
import os
import re
import shutil
from typing import Literal, cast, get_args

import torch

from whisper_gpu.errors import DeviceError, OptionError
from whisper_gpu_kernels import Backend as Backend
from whisper_gpu_kernels.support import why_no_kernels

ComputeType = Literal["float32", "float16", "bfloat16", "int8"]

_log = logging.getLogger("whisper_gpu")


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device asked for, checked; or the GPU if torch can use one, and otherwise the CPU."""
    name = "auto" if device is None else str(device).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and _has_nvidia_gpu():
            _log.warning("this machine's NVIDIA GPU is idle, because %s", why_no_gpu())
    if name == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not match:
        raise DeviceError(f"unknown device {name!r}: use cpu, cuda, or cuda:N for GPU number N")
    if not torch.cuda.is_available():
        raise DeviceError(f"cannot use {name}, because {why_no_gpu()}, or use the device cpu")
    index = int(match[1]) if match[1] else torch.cuda.current_device()
    if index >= (count := torch.cuda.device_count()):
        raise DeviceError(f"there is no {name}: use a GPU number from 0 to {count - 1}")
    return torch.device("cuda", index)


def _has_nvidia_gpu() -> bool:
    return bool(glob.glob("/dev/nvidia[0-9]*") or shutil.which("nvidia-smi"))


def why_no_gpu() -> str:
    if not _has_nvidia_gpu():
        return "no NVIDIA GPU was found: install its driver if there is one"
    if torch.version.cuda is None:
        return "this torch was built without CUDA: install a CUDA build from pytorch.org"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU: unset it"
    return f"torch cannot start CUDA {torch.version.cuda}: check or update the NVIDIA driver"


def default_model(device: torch.device, task: str = "transcribe") -> str:
    if device.type == "cpu":
        return "base"
    return "large-v3" if task == "translate" else "turbo"  # turbo was not trained to translate


def choose_compute_type(compute_type: str | None, device: torch.device) -> ComputeType:
    if compute_type is None:
        return "float32" if device.type == "cpu" else "float16"
    if compute_type not in (known := get_args(ComputeType)):
        raise OptionError(f"compute_type cannot be {compute_type!r}: give {', '.join(known)}")
    if device.type == "cpu" and compute_type == "float16":
        raise OptionError("compute_type float16 needs a GPU: use float32 or int8 on a CPU")
    if device.type == "cpu" and compute_type == "int8" and not torch.backends.mkldnn.is_available():
        raise OptionError("compute_type int8 needs oneDNN, which this torch lacks: use float32")
    return cast(ComputeType, compute_type)


def compute_type_for(fp16: bool | None, device: torch.device) -> ComputeType | None:
    """What openai-whisper's `fp16` asks for. As there, a CPU warns and stays in float32."""
    if fp16 is None:
        return None
    if not isinstance(fp16, bool):
        raise OptionError(f"fp16 cannot be {fp16!r}: give True or False")
    if fp16 and device.type == "cpu":
        _log.warning("fp16 needs a GPU: computing in float32")
        return "float32"
    return "float16" if fp16 else "float32"


def check_backend(backend: Backend | None, device: torch.device) -> None:
    if backend is not None and backend not in (known := get_args(Backend)):
        raise OptionError(f"backend cannot be {backend!r}: give {' or '.join(known)}")
    if backend == "kernels" and (reason := why_no_kernels(device)):
        raise DeviceError(f"cannot use the backend kernels on {device}, because {reason}")


def check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
        raise OptionError(f"batch_size cannot be {batch_size!r}: give a whole number of at least 1")


def parse_memory(size: int | str | None) -> int | None:
    """Bytes, from a count of them or from text such as "4GB" (4e9) or "3.5 GiB" (3.5 * 2**30)."""
    if size is None:
        return None
    count = 0.0
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", str(size).strip().lower()):
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        count = float(match[1]) * (1024 if match[3] else 1000) ** power
    if count < 1e6:  # no model is this small: the unit was left out
        raise OptionError(f"max_memory cannot be {size!r}: give a size such as 4GB or 512MiB")
    return int(count)
