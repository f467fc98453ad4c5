"""The interpreter accepts much that the compiler does not, so each kernel is also compiled."""

import json
import os
import re
import subprocess
import sys
from unittest import mock

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

import whisper_gpu_kernels as ops
from whisper_gpu_kernels.fused.target import Target
from whisper_gpu_kernels.library import dispatch, kernels

SMALLEST_CARD = Target(capability=86, multiprocessors=84, shared_memory=101376)


def empty(*shape):
    return torch.empty(shape, dtype=torch.bfloat16)


def compile_calls():
    """Prints each kernel's name, its shared memory, and whether any load takes several elements."""
    absent = mock.Mock(spec=["get_current_device", "get_current_stream", "get_current_target"])
    absent.get_current_target.return_value = GPUTarget("cuda", SMALLEST_CARD.capability, 32)
    driver.set_active(absent)
    gpu = kernels.Kernels(SMALLEST_CARD, torch.device("cpu"))
    image = empty(2, 20, 20, 64).movedim(-1, 1)
    with mock.patch.object(dispatch, "kernels_for", lambda _: gpu), gpu.compiling() as compiled:
        ops.softmax(empty(9, 1500), smooth=True)
        ops.layer_norm(empty(1, 51865), residual=empty(1, 51865))
        ops.exp(empty(1001))
        ops.conv2d(image, empty(256, 3, 3, 64).movedim(-1, 1), padding=1, activation="gelu")
        ops.depthwise_conv2d(image, empty(3, 3, 1, 64).permute(3, 2, 0, 1), activation="relu6")
        ops.col2im(ops.im2col(empty(2, 3, 9, 9), 2, stride=2, padding=1), 9, 2, stride=2, padding=1)
    wide = re.compile(r"ld\.global\S*\.v[24]\.b32|cp\.async")
    facts = [(k.name, k.metadata.shared, bool(wide.search(k.asm["ptx"]))) for k in compiled]
    print(json.dumps(facts))


def test_kernels_compile_fit_and_load_vectors():
    # Its own process, because Triton chooses between interpreting and compiling at import.
    environment = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    compiled = json.loads(subprocess.check_output([sys.executable, __file__], env=environment))
    modules = [module for name, module in sys.modules.items() if name.startswith(kernels.__name__)]
    defined = {name for module in modules for name in vars(module) if name.endswith("_kernel")}
    assert {name for name, _, _ in compiled} == defined
    assert max(needs for _, needs, _ in compiled) <= SMALLEST_CARD.shared_memory
    # Of the two reductions, the second has only a few summaries to read.
    narrow = sorted(name for name, _, wide in compiled if not wide)
    assert narrow == ["col2im_kernel", "im2col_kernel", "reduce_kernel"]


if __name__ == "__main__":
    compile_calls()
