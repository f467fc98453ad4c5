"""The machine that a run is on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path
from typing import Any

import torch

_PACKAGES = {"torch", "triton", "ctranslate2", "faster-whisper", "transformers", "openai-whisper"}


def describe(device: torch.device) -> dict[str, Any]:
    cores = len(os.sched_getaffinity(0))
    on_gpu = device.type == "cuda"
    installed = {package.name: package for package in importlib.metadata.distributions()}
    return {
        "hardware": torch.cuda.get_device_name(device) if on_gpu else f"{cores} CPU cores",
        "cores": cores,
        "python": platform.python_version(),
        **{name: installed[name].version for name in sorted(_PACKAGES & installed.keys())},
    }


def lend_cublas(folder: Path) -> None:
    """Offer torch's cuBLAS to later processes as version 12, the name that CTranslate2 asks for."""
    loaded = re.search(r"/\S*/libcublas\.so\S*", Path("/proc/self/maps").read_text())
    if loaded:
        (folder / "libcublas.so.12").symlink_to(loaded[0])
        paths = [os.environ.get("LD_LIBRARY_PATH"), str(folder)]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
