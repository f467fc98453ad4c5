"""What fits on which card."""

from pathlib import Path

import pytest
import torch

from benchmarks.shapes import SHAPES
from whisper_gpu import DeviceError
from whisper_gpu.engine.budget import USUAL_WIDTH, plan
from whisper_gpu.model.precision import Precision

GPU = torch.device("cuda", 0)
HALF = Precision.of("float16", GPU)
CONTEXT_BYTES = 6 * 10**8  # what CUDA itself takes of a card


def planned_bytes(budget, shape):
    return HALF.weight_bytes(SHAPES[shape]) + budget.cache_bytes


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(("shape", "card_gb"), [("turbo", 4), ("large-v3", 6)])
def test_the_defaults_fit_a_small_card(pretend_gpus, monkeypatch, shape, card_gb, pooled):
    pretend_gpus(("GTX 1650", 7, 5))
    free = card_gb * 10**9 - CONTEXT_BYTES
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, card_gb * 10**9))
    budget = plan(SHAPES[shape], HALF, GPU, None, None, pooled=pooled)
    assert budget.max_rows >= USUAL_WIDTH * budget.max_windows
    assert planned_bytes(budget, shape) < free
    if pooled:  # both pools at their largest
        text = budget.max_rows * budget.max_positions * budget.position_bytes
        assert budget.max_windows * budget.slot_bytes + text < budget.cache_bytes


def test_a_gpu_that_shares_memory_takes_half_of_what_the_system_has(pretend_gpus, monkeypatch):
    pretend_gpus(("GB10", 12, 1), integrated=True)
    monkeypatch.setattr("sys.platform", "linux")

    def with_available(gigabytes, max_memory=None):
        text = f"MemFree:  1000 kB\nMemAvailable:   {int(gigabytes * 1e9 / 1024)} kB\n"
        monkeypatch.setattr(Path, "read_text", lambda path: text)
        return planned_bytes(plan(SHAPES["turbo"], HALF, GPU, None, max_memory), "turbo") / 1e9

    assert 40 < with_available(100) < 50  # CUDA reports 15
    assert 60 < with_available(100, max_memory=80 * 10**9) < 80
    assert 1.5 < with_available(3) < 2.3  # more than half, since the model needs it
    with pytest.raises(DeviceError, match=r"2\.0 GB is available"):
        with_available(2)


def test_a_mac_takes_half_and_small_batches(pretend_mac):
    budget = plan(SHAPES["turbo"], HALF, torch.device("mps", 0), None, None, pooled=True)
    assert budget.max_windows == 8
    assert planned_bytes(budget, "turbo") < 6e9
