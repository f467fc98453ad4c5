"""Time whisper-gpu beside the peers that are installed, and print the tables."""

import argparse
import importlib.util
import json
import math
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from huggingface_hub import snapshot_download

from benchmarks import (
    chart,
    comparison,
    kernels,
    machine,
    memory,
    real_work,
    report,
    small_card,
    speech,
    startup,
)
from benchmarks.settings import OURS, PATHS, Row, Settings
from benchmarks.shapes import N_TOKENS, SHAPES
from benchmarks.workers import Job, describe, run_jobs
from whisper_gpu.api.hardware import ComputeType, choose_compute_type
from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints.hub import locate
from whisper_gpu.model.checkpoints.official import REPOSITORIES

SECTIONS = ("real-work", "fixed", "speech", "kernels", "memory", "small-card", "startup")
_LIBRARIES = {
    "graphed-torch": "torch",
    "faster-whisper": "ctranslate2",
    "transformers": "transformers",
    "openai-whisper": "whisper",
}


def main(arguments: Sequence[str]) -> int:
    args = _parse(arguments)
    if args.load:
        results = json.loads(args.load.read_bytes())
    else:
        command = shlex.join(["python", "-m", "benchmarks", *arguments])
        results = {"command": command, "machine": machine.describe(args.device), "rows": []}
        for row in _measure(args):
            results["rows"].append(row)
            _save(results, args.json)
            print({k: v for k, v in row.items() if k != "texts"}, file=sys.stderr, flush=True)
    try:
        results["rows"] = [speech.scored(row) for row in results["rows"]]
    except ImportError as error:  # the texts stay in the JSON, for --load to score elsewhere
        print(f"No word error rates: {describe(error)}", file=sys.stderr)
    _save(results, args.json)
    print(", ".join(f"{name} {value}" for name, value in results["machine"].items()), end="\n\n")
    print(report.render(results["rows"]))
    if args.chart:
        args.chart.write_text(
            chart.render(results["rows"], results["machine"]["hardware"]), "utf-8"
        )
    return int(any("error" in row for row in results["rows"]))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="default: all")
    add("--shapes", nargs="+", choices=SHAPES, help="default: large-v3 turbo; tiny on a CPU")
    add(
        "--paths",
        nargs="+",
        choices=PATHS,
        default=PATHS[:1],
        help="what the product runs on. sm_86 is the kernels as that older card gets them",
    )
    add("--peers", nargs="*", choices=comparison.PEERS, help="default: those installed")
    add("--speech-peers", nargs="*", choices=speech.PEERS, help="default: those in --peers")
    add(
        "--recordings", nargs="+", type=Path, default=[], metavar="FILE", help="long, for real-work"
    )
    add("--clips", type=Path, metavar="FOLDER", help="short recordings, for real-work")
    add("--speech", nargs="+", type=Path, default=[], metavar="FOLDER", help="real recordings")
    add("--beam", type=int, default=1, help="the beam size on real speech (default: 1)")
    add("--model", default="tiny", help="a name or a folder, for all but random weights")
    add("--device", type=torch.device, default="cuda:0" if torch.cuda.is_available() else "cpu")
    add(
        "--compute_types",
        nargs="+",
        choices=get_args(ComputeType),
        help="default: the device's. After the first, only faster-whisper runs beside the product",
    )
    add("--tokens", type=int, default=N_TOKENS, help="for each window of the fixed work")
    add("--timeout", type=float, default=600, help="seconds for each job (default: 600)")
    add("--deadline", type=float, default=math.inf, help="seconds for all the jobs")
    add("--json", type=Path, metavar="FILE", help="rewritten after every result")
    add("--chart", type=Path, metavar="FILE", help="the real and the fixed work, as SVG")
    add("--load", type=Path, metavar="FILE", help="report an earlier run's JSON; measure nothing")
    args = parser.parse_args(arguments)
    written = [path.parent for path in (args.json, args.chart) if path]
    for folder in filter(None, [*args.speech, args.clips, *written]):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    for path in args.recordings:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if args.peers is None:
        args.peers = [peer for peer, name in _LIBRARIES.items() if importlib.util.find_spec(name)]
    if args.speech_peers is None:
        args.speech_peers = [peer for peer in args.peers if peer in speech.PEERS]
    return args


def _measure(args: argparse.Namespace) -> Iterator[Row]:
    deadline = time.monotonic() + args.deadline
    try:
        model = locate(args.model, None)
    except ModelError as error:
        raise SystemExit(error) from None
    if "faster-whisper" in args.peers + args.speech_peers and not Path(args.model).is_dir():
        # Its converter reads the tokenizer's files, which the product does not download.
        repository = REPOSITORIES.get(args.model, args.model)
        snapshot_download(repository, allow_patterns=["tokenizer*.json", "*tokens*.json"])
    with tempfile.TemporaryDirectory(prefix="whisper-gpu-benchmarks-") as scratch:
        first, *others = args.compute_types or [choose_compute_type(None, args.device)]
        settings = Settings(
            model=model,
            device=args.device,
            compute_type=first,
            shapes=args.shapes
            or (["tiny"] if args.device.type == "cpu" else ["large-v3", "turbo"]),
            tokens=args.tokens,
            speech=args.speech,
            beam=args.beam,
            scratch=Path(scratch),
            recordings=args.recordings,
            clips=args.clips,
        )
        machine.lend_cublas(settings.scratch)
        jobs = list(_jobs(settings, args))
        for compute_type in others:
            repeated = _jobs(replace(settings, compute_type=compute_type), args)
            jobs += [job for job in repeated if _depends_on_precision(job)]
        jobs = [job for job in jobs if job.section in args.sections]
        # The product's first and the slowest peer's last, in case the deadline comes.
        peers = list(comparison.PEERS)
        jobs.sort(key=lambda job: peers.index(job.system) if job.system in peers else -1)
        yield from run_jobs(jobs, args.timeout, deadline)


def _jobs(settings: Settings, args: argparse.Namespace) -> Iterator[Job]:
    job = partial(Job, compute_type=settings.compute_type)
    has_real_work = bool(settings.recordings or settings.clips)
    for path in args.paths:
        ours = replace(settings, path=path)
        if has_real_work:
            yield job("real-work", ours.system, partial(real_work.prepare_ours, ours))
        yield job("fixed", ours.system, partial(comparison.prepare_ours, ours))
        if settings.speech:
            yield job("speech", ours.system, partial(speech.prepare_ours, ours))
        for shape in settings.shapes:
            yield job("memory", ours.system, partial(memory.measure, ours, shape))
            if settings.on_gpu:
                yield job("small-card", ours.system, partial(small_card.measure, ours, shape))
        if settings.on_gpu and path != "torch":
            yield job("kernels", ours.system, partial(kernels.measure, ours))
    yield job("startup", OURS, partial(startup.measure, settings))
    if has_real_work and "faster-whisper" in args.peers:
        yield job("real-work", "faster-whisper", partial(real_work.prepare_peer, settings))
    for peer in args.peers:
        yield job("fixed", peer, partial(comparison.prepare_peer, settings, peer))
    for peer in args.speech_peers if settings.speech else ():
        yield job("speech", peer, partial(speech.prepare_peer, settings, peer))


def _depends_on_precision(job: Job) -> bool:
    has_precisions = job.system.startswith(OURS) or job.system == "faster-whisper"
    return has_precisions and job.section in ("fixed", "speech", "memory")


def _save(results: dict[str, Any], path: Path | None) -> None:
    if path:  # through a rename, so that a kill leaves the last whole version
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(results, ensure_ascii=False, indent=1) + "\n", "utf-8")
        draft.replace(path)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
