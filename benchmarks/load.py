"""A real server under load, against `transcribe_many` on the same clips.

python -m benchmarks.load --speech FOLDER
"""

import argparse
import difflib
import gc
import http.client
import json
import math
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import whisper_gpu
from benchmarks import machine
from whisper_gpu.files import is_recording
from whisper_gpu.server.settings import KEY_VARIABLE

_BOUNDARY = os.urandom(16).hex()
_WANTED_SHARE = 0.7  # of transcribe_many's throughput
_MOST_GROWTH = 0.05  # of memory, from the first quarter's end to the last's


class Answer(NamedTuple):
    clip: Path
    text: str | None  # None if the request failed
    seconds: float


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.load", description=__doc__)
    parser.add_argument("--speech", type=Path, required=True, help="a folder of short clips")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--warm_up", type=int, default=500, help="requests before the clock starts")
    parser.add_argument("--batch_size", type=int, default=64)
    parser.add_argument("--beam_size", type=int, default=5)
    arguments = parser.parse_args(argv)

    clips = sorted(path for path in arguments.speech.iterdir() if is_recording(path.name))
    warm_up = list(islice(cycle(clips), arguments.warm_up))
    work = list(islice(cycle(clips), arguments.requests))
    with _server(arguments) as server:  # it loads its model while this process does
        model = whisper_gpu.load_model(arguments.model, batch_size=arguments.batch_size)
        gc.freeze()  # as the server does
        port = _port(server)
        _show("machine", machine.describe(model.device))
        with model:
            _transcribe(model, warm_up, arguments.beam_size)
            expected, baseline = _transcribe(model, work, arguments.beam_size)
        _show("transcribe_many, clips/s", round(baseline, 1))

        _post_all(port, warm_up, arguments.clients)
        start = time.perf_counter()
        answers, readings = _post_all(port, work, arguments.clients)
        rate = len(work) / (time.perf_counter() - start)
    return _report(answers, expected, readings, rate, baseline)


def _show(name: str, value: object) -> None:
    print(f"{name}: {value}", flush=True)


@contextmanager
def _server(arguments: argparse.Namespace) -> Iterator[subprocess.Popen[str]]:
    shared = ("model", "batch_size", "beam_size")
    flags = [f"--{name}={getattr(arguments, name)}" for name in shared]
    command = [sys.executable, "-m", "whisper_gpu_cli", "serve", "--port=0", *flags]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield server
        finally:
            server.terminate()
            _show("server's exit status", server.wait())


def _port(server: subprocess.Popen[str]) -> int:
    assert server.stderr
    for line in server.stderr:
        print(line, end="", file=sys.stderr)
        if listening := re.match(r"listening on .*:(\d+)", line):
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr]).start()
            return int(listening[1])
    raise SystemExit("the server did not start")


def _transcribe(
    model: whisper_gpu.Model, clips: list[Path], beam_size: int
) -> tuple[dict[Path, str], float]:
    """Each clip's text, and the clips a second."""
    texts, start = {}, time.perf_counter()
    for outcome in model.transcribe_many(clips, ordered=False, beam_size=beam_size):
        if outcome.result is None:
            raise SystemExit(str(outcome.error))
        texts[outcome.source] = outcome.result.text.lstrip()
    return texts, len(clips) / (time.perf_counter() - start)


def _post_all(
    port: int, clips: list[Path], clients: int
) -> tuple[list[Answer], list[dict[str, float]]]:
    """Each client sends its next clip when it has an answer. Metrics are read at each quarter."""
    forms, own = {clip: _form(clip) for clip in set(clips)}, threading.local()
    headers = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}

    def connect() -> None:
        own.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def post(clip: Path) -> Answer:
        start = time.perf_counter()
        try:
            own.connection.request("POST", "/v1/audio/transcriptions", forms[clip], headers)
            text = json.load(own.connection.getresponse()).get("text")
        except (OSError, http.client.HTTPException, ValueError):
            own.connection.close()
            text = None
        return Answer(clip, text, time.perf_counter() - start)

    answers: list[Answer] = []
    readings = []
    quarters = {math.ceil(len(clips) * i / 4) for i in range(1, 5)}
    with ThreadPoolExecutor(clients, initializer=connect) as pool:
        for answer in pool.map(post, clips):
            answers.append(answer)
            if len(answers) in quarters:
                readings.append(_metrics(port))
    return answers, readings


def _form(clip: Path) -> bytes:
    part = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
    head = f'{part}"model"\r\n\r\nwhisper-1\r\n{part}"file"; filename="{clip.name}"\r\n\r\n'
    return head.encode() + clip.read_bytes() + f"\r\n--{_BOUNDARY}--\r\n".encode()


def _metrics(port: int) -> dict[str, float]:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return {name: float(value) for name, value in re.findall(r"^(\w+) (\S+)$", text, re.M)}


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
) -> int:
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
        _show(name, value)
    return 0 if n_own == len(answers) and is_flat and rate >= _WANTED_SHARE * baseline else 1


if __name__ == "__main__":
    sys.exit(main())
