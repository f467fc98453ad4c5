"""Peak host memory and time against a recording's length, and against the number of clips.

    python -m benchmarks.scale FOLDER --model tiny

The folder's speech is repeated to each length. Every case has its own process: all load their
models at once, and then run one at a time. It needs Linux.
"""

import argparse
import itertools
import mmap
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

import whisper_gpu
from whisper_gpu.files import is_recording

_RATE = 16_000  # Hz
_CLIP_SECONDS = 8
_WARM_UP_SECONDS = 20
_MOST_GROWTH = 200  # MB
_LOOK_SECONDS = 0.01  # between two looks at the memory

_model: "whisper_gpu.Model"  # of a case's process


class Case(NamedTuple):
    size: str
    paths: list[Path]  # taken in turn
    n_inputs: int
    options: dict[str, Any]


class Figures(NamedTuple):
    seconds: float
    peaks: list[float]  # MB, in each fifth of the time
    hours: float  # of audio
    words: int


def _load(name: str, device: str | None, warm_up: Path, options: dict[str, Any]) -> None:
    global _model
    _model = whisper_gpu.load_model(name, device)
    _model.transcribe(warm_up, **options)


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def _measure(case: Case) -> Figures:
    """The memory is sampled, since the kernel's own peak may be that of loading the model."""
    looks, done = [_resident_megabytes()] * 5, threading.Event()

    def watch() -> None:
        while not done.wait(_LOOK_SECONDS):
            looks.append(_resident_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    inputs = itertools.islice(itertools.cycle(case.paths), case.n_inputs)
    start, hours, words = time.perf_counter(), 0.0, 0
    for outcome in _model.transcribe_many(inputs, **case.options):
        if outcome.result is None:
            raise RuntimeError(outcome.error)
        hours += outcome.result.duration / 3600
        words += len(outcome.result.text.split())
    done.set()
    peaks = [float(fifth.max()) for fifth in np.array_split(looks, 5)]
    return Figures(time.perf_counter() - start, peaks, hours, words)


def _write(path: Path, speech: np.ndarray, seconds: float) -> Path:
    n_samples = round(seconds * _RATE)
    with soundfile.SoundFile(path, "w", _RATE, 1, "PCM_16", format="RF64") as file:
        for start in range(0, n_samples, len(speech)):
            file.write(speech[: n_samples - start])
    return path


def _pairs(
    arguments: argparse.Namespace, speech: np.ndarray, folder: Path
) -> dict[str, list[Case]]:
    """A small and a large case of each kind."""
    step = _CLIP_SECONDS * _RATE
    clips = [
        _write(folder / f"clip-{start}.wav", speech[start:], _CLIP_SECONDS)
        for start in range(0, len(speech), step)
    ]
    long = {h: _write(folder / f"{h}.wav", speech, 3600 * h) for h in arguments.hours}
    # Sequential mode decodes one window at a time, so it is spared the beams and the retries.
    sequential = {"mode": "sequential", "beam_size": 1, "temperature": 0}
    pairs = {
        "parallel": [Case(f"{h:g} h", [path], 1, {}) for h, path in long.items()],
        "clips": [Case(f"{count} clips", clips, count, {}) for count in arguments.clips],
        "sequential": [Case(f"{h:g} h", [path], 1, sequential) for h, path in long.items()],
    }
    return {kind: pairs[kind] for kind in arguments.kinds}


def _compare(kind: str, cases: list[Case], workers: list[ProcessPoolExecutor]) -> bool:
    results = []
    for case, worker in zip(cases, workers, strict=True):
        results.append(result := worker.submit(_measure, case).result())
        print(
            f"{kind}, {case.size}: {result.seconds:.1f} s, {result.words} words, "
            f"peak {max(result.peaks):.0f} MB; by fifths {[round(peak) for peak in result.peaks]}",
            flush=True,
        )
        worker.shutdown(wait=False)
    small, large = results
    growth = max(large.peaks) - max(small.peaks)
    print(
        f"{kind}: {large.hours / small.hours:.1f} times the audio takes "
        f"{large.seconds / small.seconds:.1f} times as long, and {growth:+.0f} MB",
        flush=True,
    )
    return growth <= _MOST_GROWTH


def main() -> int:
    kinds = ["parallel", "clips", "sequential"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("speech", type=Path, help="a folder of recordings")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--device")
    parser.add_argument("--hours", type=float, nargs=2, default=[1, 10])
    parser.add_argument("--clips", type=int, nargs=2, default=[500, 5000])
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    arguments = parser.parse_args()

    paths = [path for path in sorted(arguments.speech.iterdir()) if is_recording(path.name)]
    samples = np.concatenate([whisper_gpu.load_audio(path) for path in paths])
    speech = (samples.clip(-1, 1) * (2**15 - 1)).astype(np.int16)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        warm_up = _write(folder / "warm-up.wav", speech, _WARM_UP_SECONDS)
        pairs, spawn = _pairs(arguments, speech, folder), multiprocessing.get_context("spawn")
        workers: dict[str, list[ProcessPoolExecutor]] = {kind: [] for kind in pairs}
        loading = []
        for kind, cases in pairs.items():
            for case in cases:
                workers[kind].append(worker := stack.enter_context(ProcessPoolExecutor(1, spawn)))
                loading.append(
                    worker.submit(_load, arguments.model, arguments.device, warm_up, case.options)
                )
        for future in loading:
            future.result()
        n_passed = 0
        for kind, cases in pairs.items():
            try:
                n_passed += _compare(kind, cases, workers[kind])
            except Exception as error:  # the other kinds are still worth having
                print(f"{kind} failed: {error!r}", flush=True)
    return 0 if n_passed == len(pairs) else 1


if __name__ == "__main__":
    sys.exit(main())
