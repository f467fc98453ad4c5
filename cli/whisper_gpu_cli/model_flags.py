"""The flags that choose a model, and loading it, for every subcommand that needs one."""

import argparse
import gc
from typing import TYPE_CHECKING, Any

from whisper_gpu.errors import OptionError
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.parsing import Parser, Section, one_of, or_none, whole

if TYPE_CHECKING:
    from whisper_gpu.api import Model

_COMPUTE_TYPES = ("float32", "float16", "bfloat16", "int8")
_BACKENDS = ("kernels", "torch")


def add_flags(parser: Parser) -> None:
    flags = Section(parser, "model")

    def add(name: str, read: Any, metavar: str, about: str) -> None:
        flags.add(name, read, metavar, about, default=None)

    add(
        "--model",
        str,
        "NAME",
        "tiny, base, small, medium (or their .en forms), large-v3, turbo, a Hugging Face id, a "
        "folder, or a .pt or whisper.cpp file (default: turbo on a GPU, large-v3 to translate "
        "there, base on a CPU)",
    )
    add_location_flags(flags)
    add(
        "--speaker_models",
        str,
        "DIR",
        "a folder with the weights for --diarize (default: download)",
    )
    about = f"{', '.join(_COMPUTE_TYPES)} (default: float16 on a GPU, float32 on a CPU)"
    add("--compute_type", one_of(_COMPUTE_TYPES), "TYPE", about)
    flags.switch("--fp16", "compute in float16 (default: True on a GPU)", default=None)
    add("--batch_size", or_none(whole), "N", "30 s windows at once (default: what fits, up to 128)")
    add("--max_memory", or_none(str), "SIZE", "a cap on device memory, such as 4GB")
    about = "kernels (Triton) or torch (default: the kernels, wherever they can run)"
    add("--backend", one_of(_BACKENDS), "NAME", about)
    add("--threads", or_none(whole), "N", "CPU threads for torch (default: its own choice)")


def add_location_flags(flags: Section) -> None:
    about = "where downloads go, and .pt files are sought (default: the Hugging Face cache)"
    flags.add("--model_dir", str, "DIR", about, default=None)
    about = "cuda, cuda:N, mps or cpu (default: the GPU if there is one)"
    flags.add("--device", str, "DEVICE", about, default=None)


def check(arguments: argparse.Namespace) -> None:
    """Refuse what can be refused without the seconds that torch takes to import."""
    if (arguments.threads or 0) < 0:
        raise OptionError(f"threads cannot be {arguments.threads}: give 1 or more, or 0 for all")
    meant = {True: "float16", False: "float32"}.get(arguments.fp16)
    if meant and arguments.compute_type not in (None, meant):
        raise OptionError(
            f"--fp16 {arguments.fp16} means {meant}, which contradicts "
            f"--compute_type {arguments.compute_type}: give only one of them"
        )
    if vars(arguments).get("task") == "translate":
        from whisper_gpu.model.checkpoints import check_task

        check_task(arguments.model, "translate")


def model_name(arguments: argparse.Namespace, task: str = "transcribe") -> str:
    """The model that `load` would load. Only the default costs an import of torch."""
    if arguments.model is not None:
        return arguments.model
    from whisper_gpu.api import devices, hardware

    return hardware.default_model(devices.choose_device(arguments.device), task)


def load(
    arguments: argparse.Namespace,
    console: Console,
    task: str = "transcribe",
    *,
    repeatable: bool = False,
    is_for_clip: bool = False,
) -> "Model":
    """Load the model that the flags ask for, and say which it is. The default depends on `task`.

    For one clip, a GPU holds one window, so that the kernels for batches need not be compiled.
    """
    from whisper_gpu_cli.preloading import collector_paused, preload

    check(arguments)
    preload(arguments.model, arguments.device, task, arguments.model_dir)
    with collector_paused():
        import torch

        from whisper_gpu.api import devices, hardware, load_model

    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    device = devices.choose_device(arguments.device)
    is_one_window = is_for_clip and device.type == "cuda" and arguments.batch_size is None
    model = load_model(
        # With no name, a model that was loaded to transcribe can still be asked to translate.
        model_name(arguments, task) if task == "translate" else arguments.model,
        device,
        arguments.model_dir,
        compute_type=arguments.compute_type or hardware.compute_type_for(arguments.fp16, device),
        batch_size=1 if is_one_window else arguments.batch_size,
        max_memory=arguments.max_memory,
        backend=arguments.backend,
        repeatable=repeatable,
        speaker_models=arguments.speaker_models,
    )
    card = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    path = "" if device.type == "cpu" else f", backend {model.backend}"
    console.note(f"model {model.name} on {device}{card}, {model.compute_type}{path}")
    gc.freeze()  # or each full collection would walk torch's many objects
    return model
