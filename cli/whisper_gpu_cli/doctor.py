"""`whisper-gpu doctor`: what a run here would use, and why."""

import argparse
import platform
from collections.abc import Iterator
from importlib import metadata

from whisper_gpu import __version__
from whisper_gpu.model.checkpoints import cached_models
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section

_PACKAGES = ("torch", "triton", "numpy", "av", "soundfile", "huggingface_hub")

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

    from whisper_gpu.api import hardware
    from whisper_gpu_kernels.support import why_no_kernels

    device = hardware.choose_device(wanted)
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        free, total = torch.cuda.mem_get_info(device)
        yield "device", f"{device}, {card.name}, compute capability {card.major}.{card.minor}"
        yield "memory", f"{free / 1e9:.1f} GB free of {total / 1e9:.1f} GB"
        yield "CUDA", f"{torch.version.cuda}; visible GPUs: {torch.cuda.device_count()}"
    else:
        asked = wanted is not None and wanted.lower() == "cpu"
        yield "device", "cpu, as asked" if asked else f"cpu, because {hardware.why_no_gpu()}"
    reason = why_no_kernels(device)
    yield "path", f"torch, because {reason}" if reason else "Triton kernels"
    precision = hardware.choose_compute_type(None, device)
    yield "default model", f"{hardware.default_model(device)}, in {precision}"
