"""Choosing between the kernels and torch, and going on when the kernels fail."""

import functools
import logging
import sys
from types import SimpleNamespace

import pytest
import torch

from whisper_gpu import DeviceError
from whisper_gpu.api import Model
from whisper_gpu.engine import engine
from whisper_gpu_kernels import batched, for_device, reference, support
from whisper_gpu_kernels.fused import Fused
from whisper_gpu_kernels.support import why_no_kernels
from whisper_gpu_kernels.target import Target

GPU = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def not_yet_warned(monkeypatch):
    monkeypatch.setattr(support, "runs_kernels", functools.cache(support.runs_kernels.__wrapped__))


def warnings_of(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def with_driver(monkeypatch, get_current_target):
    from triton.runtime import driver

    working = SimpleNamespace(get_current_target=get_current_target)
    monkeypatch.setattr(type(driver), "active", working)


def test_an_old_card_gets_torch_and_one_warning(pretend_gpus, caplog):
    pretend_gpus(("Tesla T4", 7, 5))
    assert for_device(GPU, "torch") is batched
    assert not caplog.text
    assert for_device(GPU) is for_device(GPU) is batched
    [warning] = warnings_of(caplog)
    assert "capability 7.5" in warning


def test_other_makers_get_torch_as_a_matter_of_course(pretend_gpus, caplog):
    pretend_gpus(("Radeon", 11, 0), amd="gfx1100")
    assert for_device(GPU) is for_device(torch.device("mps")) is batched
    assert for_device(torch.device("cpu"), "torch") is reference
    assert not caplog.text


def test_a_missing_compiler_is_named(pretend_gpus, monkeypatch):
    def without_compiler():
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC")

    pretend_gpus(("RTX 3060", 8, 6))
    with_driver(monkeypatch, without_compiler)
    assert "(Failed to find C compiler. Please" in why_no_kernels(GPU)


def test_windows_runs_the_kernels_if_it_has_triton(pretend_gpus, monkeypatch):
    pretend_gpus(("RTX 3060", 8, 6))
    with_driver(monkeypatch, lambda: None)
    monkeypatch.setattr("sys.platform", "win32")
    assert why_no_kernels(GPU) is None
    monkeypatch.setitem(sys.modules, "triton.runtime", None)
    assert why_no_kernels(GPU).endswith("pip install -U triton-windows")


def test_a_card_too_full_for_cuda_to_start_is_an_error(pretend_gpus, monkeypatch, tiny_checkpoint):
    def full(device):
        raise RuntimeError("CUDA error: out of memory")

    pretend_gpus(("RTX 3060", 8, 6))
    monkeypatch.setattr(torch.cuda, "mem_get_info", full)
    with pytest.raises(DeviceError, match="cuda:0 is full"):
        Model(tiny_checkpoint, GPU, "float16")


@pytest.fixture(params=["compile", "launch"])
def broken_kernels(request, monkeypatch, device):
    def launch(gpu, *arguments, **constants):
        if (gpu._compiled is None) == (request.param == "launch"):
            raise RuntimeError("ptxas fatal:\nunsupported .version")

    def prepare(gpu, workload, rehearse):
        with gpu.compiling():
            rehearse()

    monkeypatch.setattr(Fused, "launch", launch)
    monkeypatch.setattr(Fused, "prepare", prepare)
    monkeypatch.setattr(engine, "for_device", lambda *_: Fused(Target(86, 82, 101376), device))


def test_torch_takes_over_from_kernels_that_fail(
    broken_kernels, tiny_checkpoint, device, samples, caplog
):
    with Model(tiny_checkpoint, device, "float32") as model:
        assert model.backend == "torch"
        assert "young man" in model.transcribe(samples[1].path, language="en").text
    [warning] = warnings_of(caplog)
    assert "RuntimeError: ptxas fatal: unsupported .version" in warning


def test_kernels_that_were_asked_for_fail_aloud(broken_kernels, tiny_checkpoint, device):
    with pytest.raises(DeviceError, match=r"unsupported \.version"):
        Model(tiny_checkpoint, device, "float32", backend="kernels")


@pytest.mark.cuda
@pytest.mark.parametrize("compute_type", ["float16", "bfloat16", "int8"])
def test_the_torch_path_launches_no_kernel(
    tiny_checkpoint, device, samples, monkeypatch, caplog, compute_type
):
    monkeypatch.setattr(Fused, "launch", None)
    with Model(tiny_checkpoint, device, compute_type, backend="torch") as model:
        for options in ({}, {"beam_size": 5, "word_timestamps": True}, {"mode": "sequential"}):
            assert "young man" in model.transcribe(samples[1].path, **options).text
    assert warnings_of(caplog) == []
