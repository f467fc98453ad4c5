"""Which device is chosen, for cards that torch is made to describe."""

import pytest
import torch

from whisper_gpu import DeviceError
from whisper_gpu.api import devices
from whisper_gpu.api.devices import choose_device

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
GTX_1080, T4 = ("GTX 1080", 6, 1), ("Tesla T4", 7, 5)


def test_a_gpu_that_torch_cannot_see_is_reported(pretend_gpus, monkeypatch, caplog):
    pretend_gpus()
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices, "_has_nvidia_gpu", lambda: True)
    assert choose_device("cpu") == CPU
    assert not caplog.text
    assert choose_device(None) == CPU
    assert "built without CUDA" in caplog.text
    with pytest.raises(DeviceError, match="built without CUDA"):
        choose_device("cuda")


@pytest.mark.parametrize("card", [T4, ("RTX 4090", 8, 9), ("GB10", 12, 1), ("Future", 13, 0)])
def test_a_card_runs_the_code_of_its_generation_or_earlier_ptx(pretend_gpus, caplog, card):
    pretend_gpus(card)
    assert choose_device(None) == choose_device("cuda") == choose_device("cuda:0") == GPU
    assert not caplog.text


@pytest.mark.parametrize(
    ("card", "remedy"),
    [(GTX_1080, "cu126"), (("V100", 7, 0), "cu126"), (("K80", 3, 7), "neither has any other")],
)
def test_a_card_that_torch_has_no_code_for_is_left_idle(pretend_gpus, caplog, card, remedy):
    pretend_gpus(card)
    assert choose_device(None) == CPU
    [warning] = caplog.messages
    assert card[0] in warning and remedy in warning
    for name in ("cuda", "cuda:0"):
        with pytest.raises(DeviceError, match=remedy):
            choose_device(name)


def test_a_card_newer_than_torch_is_left_idle(pretend_gpus, monkeypatch, caplog):
    pretend_gpus(("RTX 5090", 12, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_50", "sm_86", "sm_90a"])
    assert choose_device(None) == CPU
    assert "cu130" in caplog.text


def test_a_second_card_serves_if_the_first_cannot(pretend_gpus):
    pretend_gpus(GTX_1080, T4)
    assert choose_device(None) == torch.device("cuda", 1)
    with pytest.raises(DeviceError, match="no code for the GTX 1080"):
        choose_device("cuda:0")


@pytest.mark.parametrize(("architecture", "expected"), [("gfx1100", GPU), ("gfx803", CPU)])
def test_an_amd_card(pretend_gpus, caplog, architecture, expected):
    pretend_gpus(("Radeon", 11, 0), amd=architecture)
    assert choose_device(None) == expected
    assert (architecture in caplog.text) == (expected == CPU)


def test_a_mac_uses_its_gpu(pretend_mac):
    assert choose_device(None) == choose_device("mps") == torch.device("mps", 0)
    assert choose_device("cpu") == CPU


def test_mps_is_refused_elsewhere(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(DeviceError, match="no Apple GPU"):
        choose_device("mps")
