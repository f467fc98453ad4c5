"""The interpreter accepts much that the compiler does not, so each kernel is also compiled."""

import json
import sys
from unittest import mock

import pytest
import torch

import whisper_gpu_kernels as ops
from tests.kernels.absent_card import CARDS, facts, in_own_process, pretend
from whisper_gpu_kernels.library import dispatch, kernels


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype)


def compile_calls(target):
    pretend(target)
    gpu = kernels.Kernels(target, torch.device("cpu"))
    with mock.patch.object(dispatch, "kernels_for", lambda _: gpu), gpu.compiling() as compiled:
        ops.softmax(empty(9, 1500), smooth=True)
        ops.layer_norm(empty(1, 51865), residual=empty(1, 51865))
        ops.exp(empty(1001))
        for dtype in (torch.float16, torch.bfloat16):
            image = empty(2, 20, 20, 64, dtype=dtype).movedim(-1, 1)
            weight = empty(256, 3, 3, 64, dtype=dtype).movedim(-1, 1)
            ops.conv2d(image, weight, padding=1, activation="gelu")
        ops.depthwise_conv2d(image, empty(3, 3, 1, 64).permute(3, 2, 0, 1), activation="relu6")
        ops.col2im(ops.im2col(empty(2, 3, 9, 9), 2, stride=2, padding=1), 9, 2, stride=2, padding=1)
    return compiled


@pytest.mark.parametrize("capability", CARDS)
def test_kernels_suit_the_card(capability):
    compiled = in_own_process("tests.library.test_compile", capability)
    modules = [module for name, module in sys.modules.items() if name.startswith(kernels.__name__)]
    defined = {name for module in modules for name in vars(module) if name.endswith("_kernel")}
    assert {kernel["name"] for kernel in compiled} == defined
    for kernel in compiled:
        assert kernel["shared_memory"] <= CARDS[capability].shared_memory, kernel
        assert kernel["spilled_bytes"] == 0, kernel
        if kernel["name"] == "conv_kernel":
            assert kernel["tensor_cores"] and kernel["pipelined"], kernel
    # Of the two reductions, the second has only a few summaries to read.
    narrow = sorted(kernel["name"] for kernel in compiled if not kernel["wide_loads"])
    assert narrow == ["col2im_kernel", "im2col_kernel", "reduce_kernel"]


if __name__ == "__main__":
    print(json.dumps(list(map(facts, compile_calls(CARDS[int(sys.argv[1])])))))
