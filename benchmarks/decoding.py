"""Time the decoding of files to 16 kHz mono, and nothing else.

    python -m benchmarks.decoding hour.mp3 hour.m4a --cores 1 2 16

Each figure is the median of some runs, after one that warms the disk's cache.
"""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from whisper_gpu.audio import SAMPLE_RATE, open_audio


class Timing(NamedTuple):
    """All in seconds."""

    audio: float
    wall: float
    first_block: float
    cpu: float
    reader_cpu: float  # of the one thread that hands out the ranges, which no more cores can share


def measure(path: Path) -> Timing:
    start, cpu, reader_cpu = time.perf_counter(), time.process_time(), time.thread_time()
    n_samples, first_block = 0, 0.0
    with open_audio(path) as stream:
        for block in stream.blocks():
            first_block = first_block or time.perf_counter() - start
            n_samples += len(block)
    return Timing(
        n_samples / SAMPLE_RATE,
        time.perf_counter() - start,
        first_block,
        time.process_time() - cpu,
        time.thread_time() - reader_cpu,
    )


def main() -> None:
    available = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cores", nargs="+", type=int, default=[len(available)])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if not all(1 <= n_cores <= len(available) for n_cores in arguments.cores):
        parser.error(f"--cores must be from 1 to {len(available)}")

    print("| File | Cores | Audio | Time | First block | CPU | CPU of the reading thread |")
    print("|---" * 7 + "|")
    for path in arguments.files:
        measure(path)
        for n_cores in arguments.cores:
            os.sched_setaffinity(0, available[:n_cores])  # new threads inherit it
            runs = [measure(path) for _ in range(arguments.runs)]
            audio, *times = map(statistics.median, zip(*runs, strict=True))
            cells = [path.name, n_cores, f"{audio:.0f} s", *(f"{each:.2f} s" for each in times)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
