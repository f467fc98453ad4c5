"""Compile every kernel that a model launches for a GPU that is not here; print their needs."""

import json
import sys
from dataclasses import replace
from unittest import mock

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from benchmarks.shapes import SHAPES
from whisper_gpu.engine.rehearsal import rehearse
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.model.checkpoints import open_checkpoint, tensor_shapes
from whisper_gpu.model.precision import Precision
from whisper_gpu_kernels.fused import Fused
from whisper_gpu_kernels.fused.target import Target


def compile_model(target, shape, compute_type):
    absent = mock.Mock(spec=["get_current_device", "get_current_stream", "get_current_target"])
    absent.get_current_device.return_value = target.capability
    absent.get_current_target.return_value = GPUTarget("cuda", target.capability, 32)
    driver.set_active(absent)

    cpu = torch.device("cpu")
    config = replace(SHAPES[shape], n_audio_layer=2, n_text_layer=1, alignment_heads=((0, 0),))
    sizes = tensor_shapes(config)
    checkpoint = replace(
        open_checkpoint("tiny"), config=config, read=lambda name: torch.zeros(sizes[name])
    )
    fused = Fused(target, cpu)
    on_card = Precision.int8_on_gpu(divmod(target.capability, 10))
    precision = on_card if compute_type == "int8" else Precision.of(compute_type, cpu)
    runner = Runner(checkpoint, precision, fused, 8, Transfers(cpu))
    with fused.compiling() as kernels:
        rehearse(runner)
    return kernels


if __name__ == "__main__":
    *numbers, shape, compute_type = sys.argv[1:]
    kernels = compile_model(Target(*map(int, numbers)), shape, compute_type)
    print(json.dumps([(kernel.name, kernel.metadata.shared) for kernel in kernels]))
