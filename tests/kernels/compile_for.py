"""Compile every kernel that a model launches for a GPU that is not here; print their needs."""

import json
import os
import sys
from dataclasses import replace
from unittest import mock

import torch
from triton import knobs
from triton._C.libtriton import nvidia
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime import driver

from benchmarks.shapes import SHAPES
from whisper_gpu.engine.rehearsal import rehearse
from whisper_gpu.engine.runner import Runner
from whisper_gpu.engine.transfers import Transfers
from whisper_gpu.model.checkpoints import open_checkpoint, tensor_shapes
from whisper_gpu.model.precision import Precision
from whisper_gpu_kernels.fused import Fused
from whisper_gpu_kernels.fused.target import Target


class LoweringReachedError(Exception):
    """Carries the passes that Triton runs before it lowers a kernel to LLVM."""


def stop_at_allocation():
    """A kernel's shared memory is settled before the slow stages of its compilation."""
    make_llir = CUDABackend.make_llir

    def interrupt(passes, *_):
        raise LoweringReachedError(passes)

    def allocate(backend, module, metadata, *options):
        try:
            make_llir(backend, module, metadata, *options)
        except LoweringReachedError as reached:
            reached.args[0].run(module, "allocate")
        metadata.update(name=module.get_entry_func_name(), shared=module.get_int_attr("ttg.shared"))
        return ""

    nvidia.passes.ttgpuir.add_to_llvmir = interrupt
    CUDABackend.make_llir = allocate
    CUDABackend.make_ptx = lambda *_: ""
    CUDABackend.make_cubin = lambda *_: b""
    # In the usual cache, a real run would find these empty kernels.
    knobs.cache.dir = os.path.join(knobs.cache.dir, "allocated-only")
    knobs.compilation.store_binary_only = True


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
    *numbers, shape, compute_type, last_stage = sys.argv[1:]
    if last_stage == "allocation":
        stop_at_allocation()
    kernels = compile_model(Target(*map(int, numbers)), shape, compute_type)
    print(json.dumps([(kernel.name, kernel.metadata.shared) for kernel in kernels]))
