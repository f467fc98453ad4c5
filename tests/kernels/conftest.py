"""Kernels run natively on a GPU, and in Triton's interpreter without one."""

from dataclasses import replace

import pytest
import torch

pytest.importorskip("triton")

from whisper_gpu_kernels.fused import Fused
from whisper_gpu_kernels.target import Target

# Relative error, in the norm, against the reference in float32.
TOLERANCE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@pytest.fixture
def fused(device, lean_interpreter):
    if device.type == "cuda":
        return Fused(Target.of(device), device)
    return Fused(Target(capability=80, multiprocessors=8, shared_memory=166912), device)


@pytest.fixture(params=[1, 8, 1000], ids=lambda count: f"{count}-multiprocessors")
def any_size_gpu(request, fused):
    """Launch rules depend on how full the GPU is, so this reaches them all with small inputs."""
    return Fused(replace(fused.target, multiprocessors=request.param), fused.device)


# The interpreter cannot compute in bfloat16.
@pytest.fixture(params=["float16", "float32", pytest.param("bfloat16", marks=pytest.mark.cuda)])
def dtype(request):
    return getattr(torch, request.param)


@pytest.fixture
def randn(device, dtype):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(device, dtype)


@pytest.fixture
def assert_close(dtype):
    def check(actual, expected):
        assert actual.shape == expected.shape
        error = (actual.float() - expected.float()).norm() / expected.float().norm()
        assert error < TOLERANCE[dtype]

    return check
