"""The cases of `benchmarks.load` that crowd a server. Each says whether it stayed well."""

import resource
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.served import Served, show

CLIP = Path(__file__).parent.parent / "samples" / "austen-3.wav"  # 5.3 s
_UPLOADS = 20
_PAUSE = 10  # between two clips, in multiples of the time that one takes alone
_MOST_WAIT = {"gpu": 5, "cpu": 10}  # likewise, for the median clip
_IDLE_CONNECTIONS, _USUAL_FILE_LIMIT = 2000, 1024
_MOST_GROWTH = 0.5  # of memory, from 10 uploads to 100
_WATCHED = 60  # CPU seconds, unless the uploads end sooner
_MOST_KEPT_MB = 200  # on the GPU after unloading, beyond an empty context
_UNLOADS = 3  # since whatever each one leaves behind adds up
_HEARD = 'whisper_audio_seconds_total{source="upload"}'
_RESERVED = "whisper_gpu_memory_bytes"


def clip_behind_uploads(server: Served, long: list[Path]) -> bool:
    """A clip is sent again and again, for as long as at least half of the long uploads last."""
    work = list(islice(cycle(long), _UPLOADS))
    if _RESERVED in server.metrics():  # a GPU's first full batches capture graphs and take memory
        with ThreadPoolExecutor(_UPLOADS) as pool:
            list(pool.map(server.transcribe, work))
    alone, alone_cpu = map(statistics.median, zip(*[_time(server) for _ in range(7)], strict=True))
    before, start, start_cpu = server.metrics(), time.perf_counter(), server.cpu_seconds
    times = []
    with ThreadPoolExecutor(_UPLOADS) as pool:
        uploads = [pool.submit(server.transcribe, path) for path in work]
        while len(wait(uploads, _PAUSE * alone).not_done) >= _UPLOADS / 2:
            times.append(_time(server))
    seconds, cpu = time.perf_counter() - start, server.cpu_seconds - start_cpu
    if not (times and all(upload.result() for upload in uploads)):
        raise SystemExit("a long upload failed, or they all ended before a clip was sent")

    heard = server.metrics()[_HEARD] - before[_HEARD]
    show("the clip alone, ms", f"{1000 * alone:.0f} ({1000 * alone_cpu:.0f} of the server's CPU)")
    waits = [wall / alone for wall, _ in times]
    show(f"behind {_UPLOADS} uploads, times as long", _spread(waits))
    if _RESERVED not in before:  # this clock leaves out what other programs take of the cores
        show("the same, by the server's CPU time", _spread([cpu / alone_cpu for _, cpu in times]))
    show("seconds of audio", f"{heard / seconds:.1f} a second, {heard / cpu:.1f} a CPU second")
    return statistics.median(waits) <= _MOST_WAIT["gpu" if _RESERVED in before else "cpu"]


def idle_connections(server: Served) -> bool:
    """The server must have been started with `usual_file_limit`."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as connections:
        for _ in range(_IDLE_CONNECTIONS):
            connections.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        start = time.perf_counter()
        is_well = "ok" in server.get("/health")
        seconds = time.perf_counter() - start
    show(f"/health behind {_IDLE_CONNECTIONS} idle connections, ms", round(1000 * seconds))
    return is_well and seconds <= 1


def usual_file_limit(command: list[str]) -> list[str]:
    """The command, under a limit on open files that it cannot raise."""
    return ["prlimit", f"--nofile={_USUAL_FILE_LIMIT}", *command]


def memory(start_server: Callable[[], Served], long: list[Path]) -> bool:
    peaks = []
    for count in (10, 100):
        with ThreadPoolExecutor(count) as pool, start_server() as server:
            _time(server)
            end, peak = server.cpu_seconds + _WATCHED, 0
            uploads = [pool.submit(server.transcribe, path) for path in islice(cycle(long), count)]
            while wait(uploads, 0.1).not_done and server.cpu_seconds < end:
                peak = max(peak, server.process.memory_info().rss)
        show(f"most resident memory with {count} uploads at once, MB", round(peak / 1e6))
        peaks.append(peak)
    return peaks[1] <= peaks[0] * (1 + _MOST_GROWTH)


def unloading(server: Served) -> bool:
    """The server must have `--unload_after`, and a GPU must have no other users."""
    text, is_same, is_freed, left = server.transcribe(CLIP), True, True, []
    size = _gpu_mb if _RESERVED in server.metrics() else lambda: _resident_mb(server.process)
    show("loaded, MB", size())
    for number in range(1, _UNLOADS + 1):
        _wait_for_unloading(server)
        left.append(size())
        reserved = server.metrics().get(_RESERVED)
        share = "" if reserved is None else f", of which torch holds {reserved / 1e6:.0f}"
        show("unloaded, MB", f"{left[-1]}{share}")
        if size is _gpu_mb and number == _UNLOADS:
            show("an empty CUDA context, MB", context := _context_mb())
            is_freed = max(left) <= context + _MOST_KEPT_MB
        start = time.perf_counter()
        is_same &= server.transcribe(CLIP) == text is not None
        show("the next request", f"{time.perf_counter() - start:.2f} s, the same text: {is_same}")
    return is_freed and is_same


def _wait_for_unloading(server: Served) -> None:
    n_before = server.n_unloads
    while server.n_unloads == n_before:
        server.get("/health")  # it raises if the server has ended
        time.sleep(0.05)


def _time(server: Served) -> tuple[float, float]:
    """The seconds that the clip takes, by the clock and of the server's CPU."""
    server.get("/health")
    start, start_cpu = time.perf_counter(), server.cpu_seconds
    if not server.transcribe(CLIP):
        raise SystemExit("the clip got no text")
    return time.perf_counter() - start, server.cpu_seconds - start_cpu


def _spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.1f}, worst {max(values):.1f}, of {len(values)}"


def _resident_mb(process: psutil.Process) -> int:
    return round(process.memory_info().rss / 1e6)


def _gpu_mb() -> int:
    query = "nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"
    return round(int(subprocess.check_output(query)) * 2**20 / 1e6)


def _context_mb() -> int:
    """What another process adds, which only runs one kernel."""
    program = "import torch; torch.zeros(1, device='cuda').item(); print(flush=True); input()"
    before, pipe = _gpu_mb(), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe) as process:
        assert process.stdout and process.stdout.readline()
        added = _gpu_mb() - before
        process.communicate(b"\n")
    return added
