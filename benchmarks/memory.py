"""Peak memory under `max_memory`, loading included, with more work waiting than fits."""

import asyncio
import resource
from collections.abc import Iterator
from dataclasses import replace

import torch

from benchmarks.fixed_work import fixed_search
from benchmarks.settings import Row, Settings
from benchmarks.shapes import random_checkpoint, random_mel
from whisper_gpu.engine import Engine
from whisper_gpu.model.checkpoints import Checkpoint, open_checkpoint

CAPS_GB = {"large-v3": 8, "turbo": 4, "tiny": 2}
INT8_CAPS_GB = {"large-v3": 4, "turbo": 2, "tiny": 2}
BEAM = 5


def measure(settings: Settings, shape: str) -> Iterator[Row]:
    """On a GPU the peak is what torch reserved, and on a CPU the process's resident size."""
    backend = settings.take_path()
    windows, tokens = (36, 224) if settings.on_gpu else (2, settings.tokens)
    cap = (INT8_CAPS_GB if settings.compute_type == "int8" else CAPS_GB)[shape]
    checkpoint = as_from_a_file(settings, shape)
    engine = Engine(checkpoint, settings.device, settings.precision, None, cap * 10**9, backend)
    decode_windows(engine, windows, tokens)
    engine.close()
    if settings.on_gpu:
        peak = torch.cuda.max_memory_reserved(settings.device)
    else:
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work = {"shape": shape, "windows": windows, "beam": BEAM, "tokens": tokens}
    yield work | {"cap_gb": cap, "peak_gb": peak / 1e9}


def as_from_a_file(settings: Settings, shape: str) -> Checkpoint:
    """Random weights that arrive in the host's memory."""
    random = random_checkpoint(shape, open_checkpoint(settings.model).tokenizer, settings.device)
    return replace(random, read=lambda name: random.read(name).cpu())


def decode_windows(engine: Engine, windows: int, tokens: int) -> None:
    mel = random_mel(1, engine.config.n_mels, torch.device("cpu"))[0]
    search = fixed_search(engine.tokenizer, BEAM, tokens)

    async def decode() -> int:
        async with engine.window(lambda: engine.upload(mel), BEAM) as window:
            return len((await window.decode(search)).tokens)

    async def decode_all() -> list[int]:
        return await asyncio.gather(*(decode() for _ in range(windows)))

    assert engine.submit(decode_all()).result() == [tokens] * windows
