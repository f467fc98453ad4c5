"""Choosing the precision, the backend and the default model, and reading limits on memory."""

import logging
import re
from typing import Literal, cast, get_args

import torch

from whisper_gpu.errors import DeviceError, OptionError
from whisper_gpu.model.checkpoints import official
from whisper_gpu_kernels import Backend
from whisper_gpu_kernels.support import why_no_kernels

ComputeType = Literal["float32", "float16", "bfloat16", "int8"]

_log = logging.getLogger("whisper_gpu")


def default_model(device: torch.device, task: str = "transcribe") -> str:
    return official.default_model(device.type != "cpu", task)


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
