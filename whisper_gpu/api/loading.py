"""`load_model`, and `transcribe` for callers who would rather not hold a model."""

import os
import threading
from functools import partial
from typing import Any, cast

import torch

from whisper_gpu.api import devices, hardware
from whisper_gpu.api.model import Model
from whisper_gpu.audio import AudioSource
from whisper_gpu.errors import OptionError
from whisper_gpu.model.checkpoints import check_task, open_checkpoint
from whisper_gpu.options import Options
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription import OnProgress
from whisper_gpu_kernels import Backend

ModelName = str | os.PathLike[str]


def load_model(
    name: ModelName | None = None,
    device: str | torch.device | None = None,
    download_root: str | os.PathLike[str] | None = None,
    in_memory: bool = False,
    *,
    compute_type: hardware.ComputeType | None = None,
    batch_size: int | None = None,
    max_memory: int | str | None = None,
    backend: Backend | None = None,
    repeatable: bool = False,
    speaker_models: str | os.PathLike[str] | None = None,
) -> Model:
    """Load a Whisper model, downloading it the first time.

    Args:
        name: One of `available_models()`, a Hugging Face id, or a folder. By default turbo on a
            GPU and base on a CPU. If turbo is chosen so, large-v3 joins it for any translation.
        device: "cuda", "cuda:N", "mps" or "cpu". By default the GPU if there is one.
        download_root: The folder for downloads, in place of the Hugging Face cache.
        in_memory: openai-whisper's. The weights are always read into memory while loading.
        compute_type: "float16", the default on a GPU; "float32", that on a CPU; "bfloat16"; or
            "int8", which is faster and smaller. The weights are converted as they are loaded.
        batch_size: The most 30 s windows to work on at once. By default, as many as fit, up to
            128 on a GPU and 32 on a CPU.
        max_memory: A cap on device memory, weights included: bytes, or text such as "4GB".
        backend: "kernels" for the Triton kernels, or "torch" for torch's own operations. By
            default the kernels, wherever they can run.
        repeatable: With the kernels, a recording's text does not depend on what shares its
            batches. A lone clip then takes longer. The command and the cluster work this way.
        speaker_models: A folder with the weights that `diarize` needs, in place of a download.
    """
    if not isinstance(name, str | os.PathLike | None):
        raise OptionError(f"a model is a name or a folder, not {type(name).__name__}")
    hardware.check_batch_size(batch_size)
    memory = hardware.parse_memory(max_memory)
    device = devices.choose_device(device)
    hardware.check_backend(backend, device)
    compute_type = hardware.choose_compute_type(compute_type, device)
    open_translator = None
    if name is None and memory is None:  # under a cap, one model may take all the memory allowed
        translator = hardware.default_model(device, "translate")
        open_translator = partial(open_checkpoint, translator, download_root)
    name = hardware.default_model(device) if name is None else os.fspath(name)
    checkpoint = open_checkpoint(name, download_root)
    settings = batch_size, memory, backend, open_translator, repeatable
    return Model(checkpoint, device, compute_type, *settings, speaker_models, download_root)


def transcribe(
    audio: AudioSource,
    model: Model | ModelName | None = None,
    *,
    device: str | torch.device | None = None,
    sample_rate: int | None = None,
    verbose: bool | None = None,
    fp16: bool | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Transcript:
    """Transcribe one recording: see `Model.transcribe`.

    `model` is a loaded model, or a name to load on `device`. The model last loaded this way stays
    in memory for the next call; use `load_model` to decide when it goes.
    """
    if isinstance(audio, Model):  # openai-whisper's order: transcribe(model, audio)
        audio, model = cast(tuple[AudioSource, Model], (model, audio))
    if not isinstance(model, Model):
        task = Options.parse(**options).task  # a wrong option should not cost a download
        model, fp16 = _kept_model(model, devices.choose_device(device), fp16, task), None
    elif device is not None and devices.choose_device(device) != model.device:
        raise OptionError(f"the model is on {model.device}: give device to load_model instead")
    return model.transcribe(
        audio,
        sample_rate=sample_rate,
        verbose=verbose,
        fp16=fp16,
        on_progress=on_progress,
        **options,
    )


_kept: dict[str, Model] = {}  # at most one, by the arguments that loaded it
_kept_lock = threading.Lock()


def _kept_model(
    name: ModelName | None, device: torch.device, fp16: bool | None, task: str
) -> Model:
    check_task(name, task)
    name = hardware.default_model(device, task) if name is None else name
    compute_type = hardware.choose_compute_type(hardware.compute_type_for(fp16, device), device)
    key = f"{name} {device} {compute_type} {os.getpid()}"  # a fork does not inherit a model
    with _kept_lock:
        if key not in _kept:
            _kept.clear()  # the old model closes itself once no other thread is using it
            _kept[key] = load_model(name, device, compute_type=compute_type)
        return _kept[key]
