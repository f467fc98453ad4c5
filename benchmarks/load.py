"""A real server under load.

clips    many clients, against `transcribe_many` on the same clips; needs --speech
behind   a clip behind 20 long uploads; needs --long
memory   100 long uploads at once, against 10; needs --long
idle     /health behind 2,000 idle connections
unload   the memory that --unload_after gives back; with behind, after its uploads
"""

import argparse
import difflib
import gc
import math
import statistics
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import whisper_gpu
from benchmarks import crowds
from benchmarks.served import Served, show, transcribe
from whisper_gpu.files import is_recording

_FOLDERS = {"clips": "speech", "behind": "long", "memory": "long", "idle": None, "unload": None}
_WANTED_SHARE = 0.7  # of transcribe_many's throughput
_MOST_GROWTH = 0.05  # of memory, from the first quarter's end to the last's


class Answer(NamedTuple):
    clip: Path
    text: str | None  # None if the request failed
    seconds: float


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.load",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--cases", nargs="+", choices=_FOLDERS, default=["clips"])
    parser.add_argument("--speech", type=Path, help="a folder of short clips")
    parser.add_argument("--long", type=Path, help="a folder of recordings of some minutes")
    parser.add_argument("--source", type=Path, help="a folder with another version to serve")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--warm_up", type=int, default=500, help="requests before the clock starts")
    parser.add_argument("--batch_size", type=int, help="default: 64 for clips, else the server's")
    parser.add_argument("--beam_size", type=int, default=5)
    arguments = parser.parse_args(argv)
    for case in arguments.cases:
        if (folder := _FOLDERS[case]) and not getattr(arguments, folder):
            parser.error(f"the case {case} needs --{folder}")
    if arguments.source and not (arguments.source / "cli" / "whisper_gpu_cli").is_dir():
        parser.error(f"{arguments.source} does not hold a version of this project")
    cases = arguments.cases
    passed = [_run(case, arguments) for case in cases if case != "unload" or "behind" not in cases]
    return 0 if all(passed) else 1


def _run(case: str, arguments: argparse.Namespace) -> bool:
    unloads = case in ("behind", "unload") and "unload" in arguments.cases
    batch_size = arguments.batch_size or (64 if case == "clips" else None)
    command = [sys.executable, "-P", "-m", "whisper_gpu_cli", "serve", "--port=0"]
    command += [f"--{name}={getattr(arguments, name)}" for name in ("model", "beam_size")]
    command += [f"--batch_size={batch_size}"] + ["--unload_after=1"] * unloads
    command = crowds.usual_file_limit(command) if case == "idle" else command
    start_server = partial(Served, command, arguments.source)
    if case == "memory":
        return crowds.memory(start_server, _recordings(arguments.long))
    with start_server() as server:
        if case == "clips":
            return _many_clips(server, arguments, batch_size)
        if case == "idle":
            return crowds.idle_connections(server)
        is_fair = case != "behind" or crowds.clip_behind_uploads(
            server, _recordings(arguments.long)
        )
        return (not unloads or crowds.unloading(server)) and is_fair


def _recordings(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_recording(path.name))


def _many_clips(server: Served, arguments: argparse.Namespace, batch_size: int | None) -> bool:
    from benchmarks import machine  # only this case needs torch

    clips = _recordings(arguments.speech)
    warm_up = list(islice(cycle(clips), arguments.warm_up))
    work = list(islice(cycle(clips), arguments.requests))
    with whisper_gpu.load_model(arguments.model, batch_size=batch_size) as model:
        gc.freeze()  # as the server does
        server.get("/health")
        show("machine", machine.describe(model.device))
        _transcribe(model, warm_up, arguments.beam_size)
        expected, baseline = _transcribe(model, work, arguments.beam_size)
    show("transcribe_many, clips/s", round(baseline, 1))

    _post_all(server, warm_up, arguments.clients)
    start, start_cpu = time.perf_counter(), server.cpu_seconds
    answers, readings = _post_all(server, work, arguments.clients)
    rate = len(work) / (time.perf_counter() - start)
    show("server, requests a CPU second", round(len(work) / (server.cpu_seconds - start_cpu), 2))
    return _report(answers, expected, readings, rate, baseline)


def _transcribe(
    model: "whisper_gpu.Model", clips: list[Path], beam_size: int
) -> tuple[dict[Path, str], float]:
    """Each clip's text, and the clips a second."""
    texts, start = {}, time.perf_counter()
    for outcome in model.transcribe_many(clips, ordered=False, beam_size=beam_size):
        if outcome.result is None:
            raise SystemExit(str(outcome.error))
        texts[outcome.source] = outcome.result.text.lstrip()
    return texts, len(clips) / (time.perf_counter() - start)


def _post_all(
    server: Served, clips: list[Path], clients: int
) -> tuple[list[Answer], list[dict[str, float]]]:
    """Each client sends its next clip when it has an answer. Metrics are read at each quarter."""
    own = threading.local()

    def connect() -> None:
        own.connection = server.connect()

    def post(clip: Path) -> Answer:
        start = time.perf_counter()
        return Answer(clip, transcribe(own.connection, clip), time.perf_counter() - start)

    answers: list[Answer] = []
    readings = []
    quarters = {math.ceil(len(clips) * i / 4) for i in range(1, 5)}
    with ThreadPoolExecutor(clients, initializer=connect) as pool:
        for answer in pool.map(post, clips):
            answers.append(answer)
            if len(answers) in quarters:
                readings.append(server.metrics())
    return answers, readings


def _is_own(answer: Answer, expected: dict[Path, str]) -> bool:
    """Rounding differs from batch to batch and can change a word, so the nearest text counts."""
    words = (answer.text or "").split()

    def likeness(clip: Path) -> float:
        return difflib.SequenceMatcher(None, words, expected[clip].split()).ratio()

    return answer.text == expected[answer.clip] or max(expected, key=likeness) == answer.clip


def _report(
    answers: list[Answer],
    expected: dict[Path, str],
    readings: list[dict[str, float]],
    rate: float,
    baseline: float,
) -> bool:
    answered = [answer for answer in answers if answer.text is not None]
    n_own = sum(_is_own(answer, expected) for answer in answered)
    seconds = sorted(answer.seconds for answer in answers)
    figures: dict[str, Any] = {
        "server, requests/s": f"{rate:.1f} ({rate / baseline:.0%} of transcribe_many)",
        "answered": f"{len(answered)} of {len(answers)}",
        "with their own clip's text": n_own,
        "to the letter": sum(answer.text == expected[answer.clip] for answer in answered),
        "median latency, ms": round(1000 * statistics.median(seconds)),
        "99th percentile, ms": round(1000 * seconds[math.ceil(0.99 * len(seconds)) - 1]),
    }
    is_flat = True
    for name in ("process_resident_memory_bytes", "whisper_gpu_memory_bytes"):
        if sizes := [round(reading[name] / 1e6) for reading in readings if name in reading]:
            figures[f"{name.removesuffix('_bytes')} after each quarter, MB"] = sizes
            is_flat &= sizes[-1] <= sizes[0] * (1 + _MOST_GROWTH)
    for name, value in figures.items():
        show(name, value)
    return n_own == len(answers) and is_flat and rate >= _WANTED_SHARE * baseline


if __name__ == "__main__":
    sys.exit(main())
