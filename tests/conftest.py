"""Fixtures for the whole suite. Tests of the model run on the GPU when there is one."""

import csv
import functools
import importlib
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import torch

HAS_GPU = torch.cuda.is_available()
SAMPLES = Path(__file__).parent.parent / "samples"

if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")  # read once, when Triton is imported


class Sample(NamedTuple):
    path: Path
    language: str
    text: str


def pytest_addoption(parser):
    about = "run every model on the torch path for GPUs, even on a CPU"
    parser.addoption("--torch-path", action="store_true", help=about)


def pytest_configure(config):
    if config.getoption("--torch-path"):
        from whisper_gpu.engine import engine
        from whisper_gpu_kernels import batched

        chosen = engine.for_device
        engine.for_device = lambda *given: chosen(*given) if given[1] else batched


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def device():
    return torch.device("cuda" if HAS_GPU else "cpu")


@pytest.fixture
def pretend_gpus(monkeypatch):
    """Has torch describe cards of 16 GB, each given as (name, major, minor). None can run."""

    def pretend(*cards, amd=None, integrated=False):
        def properties(device):
            name, major, minor = cards[getattr(device, "index", device)]
            facts = {"total_memory": 16e9, "is_integrated": integrated, "gcnArchName": f"{amd}:x"}
            return SimpleNamespace(name=name, major=major, minor=minor, **facts)

        nvidia = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
        answers = {
            "is_available": lambda: bool(cards),
            "device_count": lambda: len(cards),
            "current_device": lambda: 0,
            "get_arch_list": lambda: ["gfx942", "gfx1100", "gfx1151"] if amd else nvidia,
            "get_device_properties": properties,
            "get_device_capability": lambda device: cards[device.index][1:],
            "mem_get_info": lambda device: (15 * 10**9, 16 * 10**9),
            "memory_reserved": lambda device: 0,
            "memory_allocated": lambda device: 0,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.version, "hip", "7.1" if amd else None)

    return pretend


@pytest.fixture
def pretend_mac(monkeypatch, pretend_gpus):
    pretend_gpus()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 12 * 10**9)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 0)


@pytest.fixture
def two_audio_threads(monkeypatch):
    """Read-ahead grows with the cores, so a limit on memory needs the same number everywhere."""
    monkeypatch.setattr("whisper_gpu.audio.ranges._n_cores", lambda: 2)


@pytest.fixture
def lean_interpreter(monkeypatch):
    """Spares Triton's interpreter two chores that take most of its time and change no result."""
    from triton.runtime import interpreter

    # It repeats integer operations in 64 bits, for an assertion that only `debug` makes.
    builder = interpreter.interpreter_builder
    options = replace(builder.options, sanitize_overflow=builder.options.debug)
    monkeypatch.setattr(builder, "options", options)

    # At every call of a jitted function it patches all of `tl`, which lasts until the launch ends.
    launch, patch_language = interpreter.GridExecutor.__call__, interpreter._patch_lang

    def launch_patching_once(*arguments, **constants):
        monkeypatch.setattr(interpreter, "_patch_lang", functools.cache(patch_language))
        return launch(*arguments, **constants)

    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_patching_once)


@pytest.fixture
def without_numba(monkeypatch):
    """Compiling openai-whisper's time warping takes far longer than running it as Python."""
    for name in ("dtw_cpu", "backtrace"):
        function = getattr(importlib.import_module("whisper.timing"), name)
        monkeypatch.setattr(f"whisper.timing.{name}", function.py_func)


@pytest.fixture(scope="session")
def samples():
    with (SAMPLES / "refs.tsv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return [Sample(SAMPLES / row["file"], row["language"], row["text"]) for row in rows]


@pytest.fixture(scope="session")
def tiny_checkpoint():
    from whisper_gpu.model.checkpoints import open_checkpoint

    return open_checkpoint("tiny")


@pytest.fixture(scope="session")
def openai_tiny(tiny_checkpoint, device):
    """openai-whisper's model with the same weights, in float32."""
    from benchmarks.peers.openai import build_model

    return build_model(tiny_checkpoint, device)


@pytest.fixture(scope="session")
def tiny_model(device):
    from whisper_gpu import load_model

    with load_model("tiny", device=device, compute_type="float32") as model:
        yield model


@pytest.fixture(scope="session")
def distilled(tiny_checkpoint, tmp_path_factory):
    """tiny with its decoder cut to two layers, in a folder whose name tells nothing."""
    from safetensors.torch import save_file

    from whisper_gpu.model.checkpoints import tensor_shapes

    folder = tmp_path_factory.mktemp("model")
    names = tensor_shapes(replace(tiny_checkpoint.config, n_text_layer=2))
    save_file({n: tiny_checkpoint.read(n).half() for n in names}, folder / "model.safetensors")
    return folder


@pytest.fixture
def distilled_by_default(distilled, monkeypatch):
    """As on a GPU, the default model is not the one that translates."""
    defaults = {"transcribe": str(distilled), "translate": "tiny"}
    choose = "whisper_gpu.api.hardware.default_model"
    monkeypatch.setattr(choose, lambda device, task="transcribe": defaults[task])


@pytest.fixture(scope="session")
def vocabularies():
    """What `vocab.json` holds for each size of vocabulary, rebuilt from openai-whisper's ranks."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode
    from whisper.tokenizer import get_encoding

    letters = bytes_to_unicode()

    def spell(name):
        ranks = get_encoding(name)._mergeable_ranks
        return {piece.decode("latin-1").translate(letters): rank for piece, rank in ranks.items()}

    multilingual = spell("multilingual")
    return {51864: spell("gpt2"), 51865: multilingual, 51866: multilingual}
