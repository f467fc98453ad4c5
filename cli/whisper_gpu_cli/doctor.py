"""`whisper-gpu doctor`: what a run here would use, and why."""

import argparse
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import TYPE_CHECKING, Any

from whisper_gpu import __version__
from whisper_gpu.model.checkpoints import cached_models
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section

if TYPE_CHECKING:
    import torch

_TRITON = "triton-windows" if sys.platform == "win32" else "triton"
_PACKAGES = ("torch", _TRITON, "numpy", "av", "soundfile", "huggingface_hub")

Rows = Iterator[tuple[str, str]]


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu doctor",
        description="Show the versions, the cached models, the device and the kernels in use.",
    )
    model_flags.add_location_flags(Section(parser, "where to look"))
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    # The device comes last, so that a broken torch or driver leaves the rest to report.
    for rows in (_versions(), _models(arguments.model_dir), _hardware(arguments.device)):
        for label, value in rows:
            console.text(f"{label:<17}{value}")
    return 0


def _versions() -> Rows:
    yield "whisper-gpu", __version__
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    for package in _PACKAGES:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:
            yield package, "not installed"


def _models(folder: str | None) -> Rows:
    models = [f"{m.name}, {m.size / 1e6:.0f} MB, in {m.path}" for m in cached_models(folder)]
    for index, line in enumerate(models or ["none: a model is downloaded when first used"]):
        yield "" if index else "cached models", line


def _hardware(wanted: str | None) -> Rows:
    import torch

    from whisper_gpu.api import devices, hardware
    from whisper_gpu_kernels.support import why_no_kernels

    device = devices.choose_device(wanted)
    if device.type == "cpu":
        asked = wanted is not None and wanted.lower() == "cpu"
        yield "device", "cpu, as asked" if asked else f"cpu, because {devices.why_no_gpu()}"
    else:
        yield from _gpu(device)
    if torch.cuda.is_available():
        runtime = ("ROCm", torch.version.hip) if torch.version.hip else ("CUDA", torch.version.cuda)
        yield runtime[0], f"{runtime[1]}; visible GPUs: {torch.cuda.device_count()}"
        yield "torch built for", " ".join(torch.cuda.get_arch_list())
    if reason := why_no_kernels(device):
        yield "path", f"torch, because {reason}"
    else:
        yield "path", _tried_kernels(device)
    precision = hardware.choose_compute_type(None, device)
    yield "default model", f"{hardware.default_model(device)}, in {precision}"


def _gpu(device: "torch.device") -> Rows:
    import torch

    from whisper_gpu.engine.memory import free_bytes, shares_system_memory

    if device.type == "mps":
        yield "device", "mps, an Apple GPU"
        total = torch.mps.recommended_max_memory()
    else:
        card: Any = torch.cuda.get_device_properties(device)
        capability = f"compute capability {card.major}.{card.minor}"
        kind = card.gcnArchName.partition(":")[0] if torch.version.hip else capability
        yield "device", f"{device}, {card.name}, {kind}"
        total = card.total_memory
    memory = f"{free_bytes(device) / 1e9:.1f} GB free of {total / 1e9:.1f} GB"
    shared = ", shared with the system: a model takes half of what is free"
    yield "memory", memory + (shared if shares_system_memory(device) else "")


def _tried_kernels(device: "torch.device") -> str:
    """A product stands for all kernels here. A model tries its own when it is loaded."""
    import torch

    from whisper_gpu_kernels import for_device
    from whisper_gpu_kernels.support import describe_failure
    from whisper_gpu_kernels.target import Target

    ones = torch.ones(128, 128, dtype=torch.float16, device=device)
    try:
        with torch.cuda.device(device):
            for_device(device).linear(ones, ones, ones[0]).cpu()
    except Exception as error:
        return f"torch, because {describe_failure(error)}"
    return f"Triton kernels, as code for sm_{Target.of(device).capability}"
