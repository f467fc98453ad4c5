"""`whisper-gpu cluster` on a real local Ray, against the plain command.

    python -m benchmarks.cluster --speech FOLDER

Each scenario runs on cores of its own, in namespaces that reach nothing but loopback, so the model
must be cached already. Scenarios run side by side where there are cores enough.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq
from pyarrow import fs

from benchmarks import offline, seaweed
from whisper_gpu.files import is_recording
from whisper_gpu.files.records import RECORDS

_SAMPLES = Path(__file__).parent.parent / "samples"
_BAD_EVERY = 20  # files

Results = list[tuple[str, str | None]]  # a recording's stem, and its text or None for a failure
Report = dict[str, Any]


def _recordings(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_recording(path.name))


def make_archive(folder: Path, clips: list[Path], count: int) -> None:
    """Copies of the clips in a few subfolders, with cut, empty and text files among them."""
    for number in range(count):
        clip = clips[number % len(clips)]
        data = clip.read_bytes()
        if number % _BAD_EVERY == 1:
            data = (b"not audio\n", b"", data[:16])[number // _BAD_EVERY % 3]
        path = folder / f"shelf {number % 3}" / f"{number:04}{clip.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def read_results(folder: Path) -> Results:
    """Every result in an output folder, however it is kept."""
    rows = [row for part in folder.glob("*.parquet") for row in pq.read_table(part).to_pylist()]
    for part in folder.glob("*.jsonl"):
        rows += map(json.loads, part.read_bytes().splitlines())
    rows += ({"path": path, **json.loads(path.read_bytes())} for path in folder.rglob("*.json"))
    return [(Path(row["path"]).stem, row["text"]) for row in rows]


def kill_a_worker(driver: subprocess.Popen[Any]) -> None:
    family = psutil.Process(driver.pid).children(recursive=True)
    next(process for process in family if _title(process).startswith("ray::MapWorker")).kill()


def _title(process: psutil.Process) -> str:
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


class Scenarios:
    """Each public method is one, and runs inside the namespaces."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._archive = arguments, arguments.folder / "archive"
        self._folder = arguments.folder / arguments.inside
        self._output = self._folder / "output"
        self._folder.mkdir()

    def plain(self) -> Report:
        self._start("transcribe", self._archive, "-f", "json", *self._exact()).wait()
        return {"results": read_results(self._output)}

    def two_workers(self) -> Report:
        status = self._start_two("json").wait()
        return {"status": status, "results": read_results(self._output)}

    def worker_killed(self) -> Report:
        driver = self._start_two("parquet")
        saved = self._wait_for_a_third(driver)
        kill_a_worker(driver)
        return {"killed at": saved, "status": driver.wait(), "results": read_results(self._output)}

    def driver_killed(self) -> Report:
        driver = self._start_two("jsonl")
        saved = self._wait_for_a_third(driver)
        driver.kill()
        driver.wait()
        status = self._start_two("jsonl").wait()
        return {"killed at": saved, "status": status, "results": read_results(self._output)}

    def s3(self) -> Report:
        options = self._folder / "storage.json"
        options.write_text(json.dumps({"s3": seaweed.CLIENT}))
        with seaweed.s3_server(self._folder / "server", "bucket") as client:
            fs.copy_files(str(self._archive), "bucket/audio", destination_filesystem=client)
            flags = [
                "-o",
                "s3://bucket/text",
                "--storage_options",
                options,
                "--workers=2",
                "-fjson",
            ]
            status = self._start("cluster", "s3://bucket/audio", *flags, *self._exact()).wait()
            for shelf in self._archive.iterdir():
                (self._output / shelf.name / RECORDS).mkdir(parents=True)
            fs.copy_files("bucket/text", str(self._output), source_filesystem=client)
        return {"status": status, "results": read_results(self._output)}

    def throughput(self) -> Report:
        clips = _recordings(self._arguments.speech)
        flags = "--device", "cpu", "--threads", self._arguments.threads
        return self._race(clips, self._arguments.timed_files, *flags)

    def gpu(self) -> Report:
        clips = _recordings(self._arguments.gpu_speech)
        self._start("transcribe", *clips, "--device", "cuda").wait()  # fills the kernel cache
        return self._race(clips, self._arguments.timed_files, "--device", "cuda")

    def _race(self, clips: list[Path], count: int, *flags: object) -> Report:
        """Seconds from the first read of audio to the last file written, for both commands.

        The first input is a pipe, which tells when it is opened: only then is start-up over.
        """
        paths = [self._folder / f"{number:04}.audio" for number in range(count)]
        os.mkfifo(paths[0])
        for number, path in enumerate(paths[1:], 1):
            path.symlink_to(clips[number % len(clips)].absolute())
        listing = self._folder / "list.txt"
        listing.write_text("".join(f"{path}\n" for path in paths))
        report: Report = {}
        texts = []
        for name, own in (("cluster", ["--workers", 1]), ("transcribe", [])):
            output, launched = self._folder / name, time.time()
            command = self._start(name, f"@{listing}", "-o", output, "-f", "json", *own, *flags)
            with paths[0].open("wb") as pipe:
                started = time.time()
                pipe.write(clips[0].read_bytes())
            if command.wait():
                raise RuntimeError(f"{name} failed")
            files = list(output.glob("*.json"))
            report[f"{name} start-up s"] = round(started - launched, 1)
            report[f"{name} s"] = round(max(file.stat().st_mtime for file in files) - started, 2)
            texts.append(set(read_results(output)))
            # Copies of one clip can differ by rounding, which depends on their batch.
            report[f"{name} distinct texts"] = len({text for _, text in texts[-1]})
        return report | {
            "audio s": round(sum(json.loads(file.read_bytes())["duration"] for file in files)),
            "share of the plain rate": round(report["transcribe s"] / report["cluster s"], 3),
            "same texts": f"{len(texts[0] & texts[1])} of {count}",
            "first text": str(min(texts[0])[1])[:80],
        }

    def _exact(self) -> list[object]:
        return ["--device", "cpu", "--batch_size", 1, "--threads", self._arguments.threads]

    def _start_two(self, format: str) -> subprocess.Popen[bytes]:
        return self._start("cluster", self._archive, "-f", format, "--workers", 2, *self._exact())

    def _start(self, name: str, *words: object) -> subprocess.Popen[bytes]:
        usual = ["-o", self._output, "--model", self._arguments.model, "--language", "en"]
        quiet = ["--verbose", "False"] if name == "transcribe" else []
        command = [sys.executable, "-m", "whisper_gpu_cli", name, *usual, *quiet, *words]
        return subprocess.Popen(list(map(str, command)), stdout=sys.stderr)

    def _wait_for_a_third(self, driver: subprocess.Popen[bytes]) -> int:
        while (saved := len(read_results(self._output))) < self._arguments.files / 3:
            if driver.poll() is not None:
                raise RuntimeError("the run ended before anything could be killed")
            time.sleep(0.5)
        return saved


# The cores that each takes, in units of --threads.
_WIDTHS = {
    "plain": 1, "throughput": 1, "driver_killed": 2, "worker_killed": 2, "two_workers": 2, "s3": 2,
    "gpu": 4,
}  # fmt: skip


def _compare(results: Results, plain: Results, archive: Path) -> Report:
    texts = dict(plain)  # the plain command leaves nothing for a failure
    expected = {path.stem: texts.get(path.stem) for path in archive.glob("*/*")}
    counts = Counter(stem for stem, _ in results)
    return {
        "same texts": sum(text is not None and text == expected[stem] for stem, text in results),
        "same failures": sum(text is None and expected[stem] is None for stem, text in results),
        "different": sum(text != expected[stem] for stem, text in results),
        "lost": len(expected.keys() - counts.keys()),
        "doubled": len(results) - len(counts),
    }


def _run_all(
    arguments: argparse.Namespace, folder: Path, show: Callable[[str, Report], None]
) -> None:
    free = sorted(os.sched_getaffinity(0))
    n_cores, waiting = len(free), [name for name in _WIDTHS if name in arguments.scenarios]
    running: dict[str, tuple[subprocess.Popen[bytes], list[int], float]] = {}
    while waiting or running:
        while waiting and (width := min(_WIDTHS[waiting[0]] * arguments.threads, n_cores)) <= len(
            free
        ):
            name, cores, free = waiting.pop(0), free[:width], free[width:]
            inner = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m"]
            inner += ["benchmarks.cluster", *sys.argv[1:], f"--inside={name}", f"--folder={folder}"]
            with (folder / f"{name}.log").open("w") as log:
                process = subprocess.Popen(offline.offline(inner), stdout=log, stderr=log)
            running[name] = process, cores, time.monotonic()
        time.sleep(0.2)
        for name, (process, cores, started) in list(running.items()):
            if (seconds := time.monotonic() - started) > arguments.timeout:
                process.kill()
            if process.poll() is not None:
                del running[name]
                free += cores
                log_end = (folder / f"{name}.log").read_text()[-2000:]
                path = folder / f"{name}.json"
                report = json.loads(path.read_text()) if path.exists() else {"failed": log_end}
                show(name, {"cores": len(cores), "wall s": round(seconds), **report})


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    usual = [name for name in _WIDTHS if name != "gpu" and (name != "s3" or shutil.which("weed"))]
    parser.add_argument("--scenarios", nargs="+", choices=_WIDTHS, default=usual)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--speech", type=Path, default=_SAMPLES, help="a folder of English clips")
    parser.add_argument("--gpu-speech", type=Path, default=_SAMPLES, help="recordings for gpu")
    parser.add_argument("--files", type=int, default=200, help="in the archive")
    parser.add_argument("--timed-files", type=int, default=60, help="for throughput and gpu")
    parser.add_argument("--threads", type=int, default=1, help="of each CPU worker")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for a scenario")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = _parse()
    if arguments.inside:
        report = getattr(Scenarios(arguments), arguments.inside)()
        (arguments.folder / f"{arguments.inside}.json").write_text(json.dumps(report))
        return 0
    if reason := offline.why_not():
        sys.exit(reason)
    if set(arguments.scenarios) - {"throughput", "gpu"}:  # the others are compared with it
        arguments.scenarios.append("plain")
    reports: dict[str, Report] = {}
    with tempfile.TemporaryDirectory() as name:
        archive = Path(name, "archive")
        make_archive(archive, _recordings(arguments.speech), arguments.files)

        def show(scenario: str, report: Report) -> None:
            reports[scenario] = report
            print(scenario, {k: v for k, v in report.items() if k != "results"}, flush=True)

        _run_all(arguments, Path(name), show)
        plain = reports.get("plain", {}).get("results", [])
        for scenario, report in reports.items():
            if "results" in report and scenario != "plain":
                report |= (comparison := _compare(report["results"], plain, archive))
                print(scenario, "against plain", comparison)
    faults = ("failed", "different", "lost", "doubled")
    return any(report.get(fault) for report in reports.values() for fault in faults)


if __name__ == "__main__":
    sys.exit(main())
