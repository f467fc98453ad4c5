"""How long `--skip_existing` takes over a finished archive, also after it is moved and copied.

    python -m benchmarks.skipping --files 50000 --against PATH_OF_ANOTHER_CHECKOUT

The outputs are written as the command writes them, from one fixed transcript: no model runs.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from whisper_gpu import Segment, Transcript
from whisper_gpu.files import DISK, NamePattern, Plan, Recipe, Source
from whisper_gpu.files.records import RECORDS
from whisper_gpu.formats import FORMATS, Layout
from whisper_gpu.options import Options

_HERE = Path(__file__).parent.parent


def make_archive(top: Path, files: int, size: int, endings: str) -> None:
    plan = Plan(str(top / "out"), endings.split(","), Layout(), NamePattern())
    recipe = Recipe.of("tiny", None, Options(), plan.layout)
    segment = Segment(start=0, end=1, text=" Hello.")
    transcript = Transcript(text=segment.text, segments=[segment], language="en", model="tiny")
    recordings = [top / "in" / f"{number:06}.wav" for number in range(files)]
    (top / "in").mkdir(parents=True)
    for path in recordings:
        path.write_bytes(os.urandom(size))
    time.sleep(0.1)  # for a checkout that goes by dates
    for path in recordings:
        origin = recipe.origin(transcript, Source(DISK, str(path)))
        plan.write(DISK, "", path.stem, transcript, origin)


def skip(checkout: Path, top: Path, files: int, endings: str) -> str:
    """The seconds of one run, which must skip everything."""
    paths = os.pathsep.join(str(checkout / folder) for folder in ("", "cli", "kernels"))
    command = [sys.executable, "-m", "whisper_gpu_cli", "in", "-o", "out", "--model", "tiny"]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(
        [*command, "-f", endings, "--skip_existing"],
        cwd=top,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if f"{files} skipped" not in done.stderr:
        raise SystemExit(f"{checkout} did not skip every file:\n{done.stderr[-1000:]}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{cpu:.1f} s CPU, {wall:.1f} s wall"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.skipping", description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--bytes", type=int, default=32_000, help="of each recording")
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--runs", type=int, default=2, help="in each state of the archive")
    parser.add_argument("--against", type=Path, help="another checkout, to time as well")
    arguments = parser.parse_args()
    checkouts = {"this": _HERE, **({"other": arguments.against} if arguments.against else {})}

    def measure(state: str, top: Path) -> None:
        for _ in range(arguments.runs):
            wanted = top, arguments.files, arguments.formats
            times = (f"{name} {skip(path, *wanted)}" for name, path in checkouts.items())
            print(f"{state}: {'; '.join(times)}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        first, moved, copied = (Path(scratch, name) for name in ("first", "moved", "copied"))
        make_archive(first, arguments.files, arguments.bytes, arguments.formats)
        measure("in place", first)
        measure("moved", first.rename(moved))
        measure("copied", shutil.copytree(moved, copied))
        shutil.rmtree(copied / "out" / RECORDS)
        measure("with no records", copied)


if __name__ == "__main__":
    main()
