"""The fixed work, on the product and on each peer: from log-mel on the device to tokens."""

import gc
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.settings import Row, Settings
from benchmarks.shapes import CASES, Case, random_checkpoint, random_mel
from benchmarks.workers import describe
from whisper_gpu.model.checkpoints import Checkpoint, open_checkpoint

# Takes log-mel and a beam size, and returns how many tokens each window got.
Generate = Callable[[torch.Tensor, int], int]

# Each peer's module, and the cases that it can run. A module's `prepare_fixed` does what it can
# without holding the device, and returns a function that loads the model and gives a `Generate`.
PEERS: dict[str, tuple[str, Callable[[Case], bool]]] = {
    "graphed-torch": ("graphed_torch", lambda case: case.beam == 1),
    "faster-whisper": ("ctranslate", lambda case: True),
    "transformers": ("huggingface", lambda case: case.beam == 1),
    "openai-whisper": ("openai", lambda case: case.windows == 1),
}
_SLOW_MS = 1000  # a run this long is steady enough to be timed once


def prepare_ours(settings: Settings) -> Iterator[Row]:
    from benchmarks import fixed_work

    backend = settings.take_path()

    def measure(checkpoint: Checkpoint) -> Iterator[Row]:
        cases = [case for case in CASES if case.shape == checkpoint.name]
        for row in fixed_work.measure(
            checkpoint, cases, settings.device, settings.precision, settings.tokens, backend
        ):
            yield {"shape": checkpoint.name, **row}

    return _each_shape({c.name: partial(measure, c) for c in _checkpoints(settings)})


def prepare_peer(settings: Settings, peer: str) -> Iterator[Row]:
    module_name, can_run = PEERS[peer]
    module = importlib.import_module(f"benchmarks.peers.{module_name}")

    def measure(checkpoint: Checkpoint, load: Callable[[], Generate]) -> Iterator[Row]:
        generate = load()
        for case in CASES:
            if case.shape == checkpoint.name and can_run(case):
                mel = random_mel(case.windows, checkpoint.config.n_mels, settings.device)
                yield _time_case(case, partial(generate, mel.to(settings.dtype)), settings)

    return _each_shape(
        {
            checkpoint.name: partial(
                measure, checkpoint, module.prepare_fixed(checkpoint, settings)
            )
            for checkpoint in _checkpoints(settings)
        }
    )


def _checkpoints(settings: Settings) -> list[Checkpoint]:
    tokenizer = open_checkpoint(settings.model).tokenizer
    return [random_checkpoint(shape, tokenizer, settings.device) for shape in settings.shapes]


def _each_shape(measures: dict[str, Callable[[], Iterator[Row]]]) -> Iterator[Row]:
    for shape, measure in measures.items():
        try:
            yield from measure()
        except Exception as error:
            yield {"shape": shape, "error": describe(error)}
        gc.collect()
        torch.cuda.empty_cache()


def _time_case(case: Case, generate: Callable[[int], int], settings: Settings) -> Row:
    row: Row = case._asdict()

    def run() -> float:
        if settings.on_gpu:
            torch.cuda.synchronize()
        start = time.perf_counter()
        with torch.no_grad():
            n_tokens = generate(case.beam)
        if settings.on_gpu:
            torch.cuda.synchronize()
        if n_tokens != settings.tokens:
            row["error"] = f"it made {n_tokens} tokens, not {settings.tokens}"
        return 1e3 * (time.perf_counter() - start)

    try:
        run()  # warms up
        times = [run()]
        if times[0] < _SLOW_MS:
            times.append(run())
        row["ms"] = statistics.mean(times)
    except Exception as error:
        row["error"] = describe(error)
    return row
