"""Kill the command at random moments, resume it, and compare its files with an unbroken run's.

python -m benchmarks.resume --trials 20 --parallel 2
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from whisper_gpu.files import DISK, Folder, records
from whisper_gpu.formats import FORMATS
from whisper_gpu_cli.console import INTERRUPTED

_SAMPLES = Path(__file__).parent.parent / "samples"
_POLL = 1e-4  # seconds; short enough to land between two files of one recording
_ATTEMPTS = 5  # at killing a run before it ends by itself

Files = dict[str, bytes]


@dataclass(frozen=True)
class Trial:
    standing: int  # outputs on the disk after the kill
    drafts: int  # temporary files after the kill
    seconds: float  # from the signal to the end of the process
    faults: list[str]


def make_folder(folder: Path, recordings: int) -> None:
    """Different joins of the samples in three subfolders, with a clash of names and a bad file."""
    clips = [soundfile.read(path)[0] for path in sorted(_SAMPLES.glob("*.wav"))]
    choose = random.Random(0)
    names = ["same.wav", "same.flac", *(f"{n % 3}/talk {n}.wav" for n in range(2, recordings))]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        speech = np.concatenate(choose.sample(clips, choose.randint(1, 2)))
        soundfile.write(folder / name, speech, 16000)
    (folder / "text.mp3").write_text("not audio")


def read_files(folder: Path) -> Files:
    """All but the records."""
    paths = (p for p in folder.rglob("*") if p.is_file() and p.suffix != records.ENDING)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


class Experiment:
    def __init__(self, scratch: Path, arguments: argparse.Namespace) -> None:
        self._scratch, self._arguments = scratch, arguments
        make_folder(scratch / "in", arguments.recordings)
        unbroken = scratch / "unbroken"
        self._status = self._start(unbroken).wait()
        self.expected = read_files(unbroken)
        if len(self.expected) != arguments.recordings * len(FORMATS):
            raise SystemExit(
                f"the unbroken run failed:\n{unbroken.with_suffix('.log').read_text()}"
            )
        times = [(unbroken / name).stat().st_mtime for name in self.expected]
        self._pace = (max(times) - min(times)) / (arguments.recordings - 1)  # seconds a recording

    def trial(self, number: int) -> Trial:
        chance = random.Random(f"{self._arguments.seed} {number}")
        for attempt in range(_ATTEMPTS):
            out = self._scratch / f"trial-{number}-{attempt}"
            if seconds := self._kill_during_work(out, chance):
                break
        else:
            return Trial(len(self.expected), 0, 0, ["no kill landed during the work"])
        left = read_files(out)
        standing = [name for name in left if name in self.expected]
        faults = [f"{name} is wrong after the kill" for name in standing if self._bad(name, left)]
        finished = {
            name: (out / name).stat().st_mtime_ns for name in standing if _is_finished(out / name)
        }

        if (status := self._start(out, "--skip_existing").wait()) != self._status:
            faults.append(f"the resumed run exited with {status}")
        files = read_files(out)
        faults += [f"{name} is missing or extra" for name in files.keys() ^ self.expected.keys()]
        faults += [f"{n} is wrong" for n in files if n in self.expected and self._bad(n, files)]
        faults += [
            f"{n} was redone" for n, t in finished.items() if (out / n).stat().st_mtime_ns != t
        ]
        return Trial(len(standing), len(left) - len(standing), seconds, faults)

    def _kill_during_work(self, out: Path, chance: random.Random) -> float | None:
        """The seconds that the run took to end, or None if its work was done already.

        Start-up takes longer than the work, so the moment is counted from a random output.
        """
        awaited = out / chance.choice(sorted(self.expected))
        delay = chance.choice([0, chance.uniform(0, self._pace)])  # 0 aims at the writing itself
        with self._start(out) as run:
            while run.poll() is None and not awaited.exists():
                time.sleep(_POLL)
            if delay:  # even a sleep of 0 gives up the core, and the writing would end first
                time.sleep(delay)
            sent = time.perf_counter()
            run.send_signal(signal.SIGINT if self._arguments.ctrl_c else signal.SIGKILL)
        seconds = time.perf_counter() - sent
        is_complete = self.expected.keys() <= read_files(out).keys()
        return (
            seconds
            if run.returncode in (-signal.SIGKILL, INTERRUPTED) and not is_complete
            else None
        )

    def _bad(self, name: str, files: Files) -> bool:
        """Batch companions change rounding, so only a batch of one must repeat every byte."""
        if self._arguments.batch_size == 1:
            return files[name] != self.expected[name]
        return not files[name].endswith(b"\n") or (
            name.endswith(".json") and not _parses(files[name])
        )

    def _start(self, out: Path, *flags: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "whisper_gpu_cli", self._scratch / "in", "-o", out, *flags]
        for name in ("model", "device", "batch_size", "beam_size", "threads"):
            command += [f"--{name}", getattr(self._arguments, name)]
        with out.with_suffix(".log").open("ab") as log:
            return subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)


def _is_finished(path: Path) -> bool:
    return Folder(DISK, str(path.parent)).origin(path.name) is not None


def _parses(data: bytes) -> bool:
    try:
        json.loads(data)
    except ValueError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.resume", description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--parallel", type=int, default=1, help="trials at once")
    parser.add_argument("--recordings", type=int, default=8, help="3 or more")
    parser.add_argument("--ctrl_c", action="store_true", help="send SIGINT in place of SIGKILL")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--device", default="auto")
    for name in ("batch_size", "beam_size", "threads"):
        parser.add_argument(f"--{name}", type=int, default=1)
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's runs ignore it

    trials = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.parallel) as pool:
        experiment = Experiment(Path(scratch), arguments)
        total = len(experiment.expected)
        for number, trial in enumerate(pool.map(experiment.trial, range(arguments.trials))):
            trials.append(trial)
            state = f"{trial.standing} of {total} outputs and {trial.drafts} temporary files"
            print(
                f"trial {number}: killed at {state}:", "; ".join(trial.faults) or "ok", flush=True
            )
    passed = sum(not trial.faults for trial in trials)
    print(
        f"{passed} of {len(trials)} trials passed; "
        f"{sum(trial.standing % len(FORMATS) > 0 for trial in trials)} kills fell between one "
        f"recording's files, {sum(trial.drafts > 0 for trial in trials)} left a temporary file; "
        f"the slowest took {max(trial.seconds for trial in trials):.2f} s to end"
    )
    return int(passed < len(trials))


if __name__ == "__main__":
    sys.exit(main())
