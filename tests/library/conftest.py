"""The kernels run natively on a GPU. Without one, Triton's interpreter runs them on the CPU."""

import numpy as np
import pytest
import torch

from whisper_gpu_kernels.library import dispatch

pytest.importorskip("triton")

from whisper_gpu_kernels.library.kernels import Kernels
from whisper_gpu_kernels.target import Target

# Of the largest expected value. The interpreter truncates to bfloat16, where a GPU rounds.
TOLERANCE = {torch.float32: 5e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}


class Recording(Kernels):
    """A GPU so small that small inputs reach every launch rule. It lists what it launches."""

    def __init__(self, device):
        super().__init__(Target(capability=80, multiprocessors=1, shared_memory=101376), device)
        self.launched = []

    def launch(self, kernel, grid, *arguments, **constants):
        self.launched.append(kernel.__name__)
        with np.errstate(all="ignore"):
            super().launch(kernel, grid, *arguments, **constants)


@pytest.fixture
def kernels(device, monkeypatch, lean_interpreter):
    gpu = Recording(device)
    monkeypatch.setattr(dispatch, "kernels_for", lambda _: gpu)
    return gpu


@pytest.fixture(params=["kernels", "reference"])
def place(request, device):
    """The device for a test's tensors: once for the kernels, and once for the reference."""
    if request.param == "reference":
        yield torch.device("cpu")
    else:
        gpu = request.getfixturevalue("kernels")
        yield device
        assert gpu.launched


@pytest.fixture(params=list(TOLERANCE), ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def randn(place):
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float32):
        return torch.randn(shape, generator=generator).to(place, dtype)

    return make


@pytest.fixture
def agree():
    """Compare a call with an oracle, which gets the same tensors in float64 on the CPU."""

    def check(call, oracle, *tensors):
        actual = call(*tensors)
        expected = oracle(*(tensor.cpu().double() for tensor in tensors))
        assert (actual.dtype, actual.device) == (tensors[0].dtype, tensors[0].device)
        scale = max(expected.nan_to_num(0, 0, 0).abs().flatten().tolist(), default=0)
        atol = TOLERANCE[actual.dtype] * scale
        torch.testing.assert_close(
            actual.cpu().double(), expected, rtol=0, atol=atol, equal_nan=True
        )
        return actual

    return check
