"""Accuracy on folders of recordings with references: python -m benchmarks.accuracy FOLDER...

What a folder holds decides what is measured:
  refs.tsv (file, language, text), one language   word error rate, with the language given; words in
                                                  unpunctuated runs; words doubled or lost at seams
  refs.tsv, with no text                          how many of the sounds give text
  refs.tsv, several languages                     detection, and character error rate
  words.tsv (file, start, end, word)              the error of word boundaries

Under each row of ours stand its windows, its decodings and the causes of its retries. The last
rows give each system's mean word error rate over the folders.
"""

import argparse
import contextlib
import functools
import itertools
import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import numpy as np
import torch

import whisper_gpu
from benchmarks import scores
from benchmarks.degrade import CONDITIONS, variants
from benchmarks.peers.faster import FasterWhisper
from benchmarks.peers.openai import build_model
from benchmarks.scores import Result, Scores
from benchmarks.tables import read_table
from whisper_gpu.api.hardware import ComputeType
from whisper_gpu.model.checkpoints import open_checkpoint

_OURS = ("parallel", "sequential")
_OPENAI, _BATCHED, _SEQUENTIAL = "openai-whisper", "faster-batched", "faster-sequential"
_SYSTEM = "{condition:10} {mode:17} beam {beam_size}"


@dataclass(frozen=True)
class Corpus:
    files: list[str]
    options: dict[str, Any]  # what the measure needs of a transcription
    score: Callable[[Sequence[Result]], Scores]


def read_corpus(folder: Path) -> Corpus:
    if (folder / "words.tsv").exists():
        words: dict[str, list[scores.TimedWord]] = {}
        for row in read_table(folder / "words.tsv"):
            word = row["word"], float(row["start"]), float(row["end"])
            words.setdefault(row["file"], []).append(word)
        score = functools.partial(scores.boundary_errors, list(words.values()))
        return Corpus(list(words), {"word_timestamps": True}, score)
    rows = read_table(folder / "refs.tsv")
    files, languages, texts = ([row[key] for row in rows] for key in ("file", "language", "text"))
    if not any(texts):
        return Corpus(files, {}, scores.invented_text)
    if len(set(languages)) > 1:
        return Corpus(files, {}, functools.partial(scores.language_errors, texts, languages))
    score = functools.partial(scores.reader_errors, texts, language=languages[0])
    return Corpus(files, {"language": languages[0]}, score)


class Systems:
    """Our two modes and the peers, on the same weights, device and samples."""

    def __init__(self, name: str, device: str | None, compute_type: ComputeType | None) -> None:
        self.model = whisper_gpu.load_model(name, device=device, compute_type=compute_type)
        self._name = name

    def transcribe(
        self, system: str, recordings: list[np.ndarray], options: dict[str, Any]
    ) -> list[Result]:
        if system == _OPENAI:
            return [self._transcribe_with_openai(samples, options) for samples in recordings]
        if system not in _OURS:
            return self._faster.transcribe(recordings, options, batched=system == _BATCHED)
        options = {**options, "mode": system}
        results: list[Result] = []
        for outcome in self.model.transcribe_many(recordings, **options):
            if outcome.result is None:
                raise SystemExit(str(outcome.error))
            results.append(outcome.result)
        return results

    def _transcribe_with_openai(self, samples: np.ndarray, options: dict[str, Any]) -> Result:
        torch.manual_seed(0)
        if options["beam_size"] == 1:
            options = {**options, "beam_size": None}
        fp16 = self.model.device.type == "cuda"
        return self._openai.transcribe(samples, best_of=5, fp16=fp16, **options)

    @functools.cached_property
    def _faster(self) -> FasterWhisper:
        return FasterWhisper(self._name, self.model)

    @functools.cached_property
    def _openai(self) -> Any:
        return build_model(open_checkpoint(self._name), self.model.device)


@contextlib.contextmanager
def counting() -> Iterator[Counter[str]]:
    """The sum of the counts that each recording logs when it ends."""
    totals: Counter[str] = Counter()

    def add(record: logging.LogRecord) -> bool:
        if counts := getattr(record, "counts", None):
            totals.update(counts.figures())
        return record.levelno > logging.DEBUG

    logger = logging.getLogger("whisper_gpu")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addFilter(add)
    try:
        yield totals
    finally:
        logger.removeFilter(add)
        logger.setLevel(level)


def measure(systems: Systems, folder: Path, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    corpus = read_corpus(folder)
    with ThreadPoolExecutor() as pool:
        clean = list(pool.map(whisper_gpu.load_audio, [folder / name for name in corpus.files]))
        for condition in args.conditions:
            versions = [list(pool.map(f, clean)) for f in variants(condition, args.placements)]
            for beam_size, system in itertools.product(args.beams, args.modes):
                options = {**corpus.options, "beam_size": beam_size}
                started = time.perf_counter()
                with counting() as counts:
                    runs = [systems.transcribe(system, version, options) for version in versions]
                each = [corpus.score(results) for results in runs]
                yield {
                    "folder": folder.name,
                    "condition": condition,
                    "mode": system,
                    "beam_size": beam_size,
                    "seconds": round(time.perf_counter() - started, 1),
                    "scores": {key: round(fmean(s[key] for s in each), 2) for key in each[0]},
                    "counts": dict(counts),  # summed over the placements
                    "placements": each,
                    "texts": {f: r["text"] for f, r in zip(corpus.files, runs[0], strict=True)},
                }


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--device")
    parser.add_argument("--compute_type", choices=get_args(ComputeType))
    modes = [*_OURS, _OPENAI, _BATCHED, _SEQUENTIAL]
    about = "ours, openai-whisper, or either mode of faster-whisper (default: parallel)"
    parser.add_argument("--modes", nargs="+", choices=modes, default=["parallel"], help=about)
    parser.add_argument("--beams", nargs="+", type=int, default=[1, 5], help="1 is greedy")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=["clean"])
    about = "of the noise or music in time, over which the scores are averaged (default: 8)"
    parser.add_argument("--placements", type=int, default=8, metavar="N", help=about)
    parser.add_argument("--json", type=Path, help="write the scores and the texts to this file")
    args = parser.parse_args(arguments)
    for folder in args.folders:
        if not any((folder / name).exists() for name in ("refs.tsv", "words.tsv")):
            parser.error(f"{folder} has neither refs.tsv nor words.tsv")
    return args


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parse_arguments(arguments)
    systems = Systems(args.model, args.device, args.compute_type)
    with systems.model as model:
        print(f"{model.name} on {model.device} in {model.compute_type}")
        report: dict[str, Any] = {"model": model.name, "device": str(model.device), "runs": []}
        for folder in args.folders:
            for run in measure(systems, folder, args):
                label = f"{run['folder']:10} {_SYSTEM.format(**run)}"
                figures = "  ".join(f"{name} {value}" for name, value in run["scores"].items())
                print(f"{label}  {figures}  ({run['seconds']} s)", flush=True)
                if counts := "  ".join(f"{name} {n}" for name, n in run["counts"].items()):
                    each = run["counts"]["decodings"] / max(run["counts"]["windows"], 1)
                    print(f"    {counts}  decodings a window {each:.2f}", flush=True)
                report["runs"].append(run)
                if args.json:  # after each run, so that an interrupted one leaves its figures
                    args.json.write_text(json.dumps(report, ensure_ascii=False, indent=1), "utf-8")
    _print_means(report["runs"])


def _print_means(runs: list[dict[str, Any]]) -> None:
    rates: dict[str, list[float]] = {}
    for run in runs:
        if "WER" in run["scores"]:
            rates.setdefault(_SYSTEM.format(**run), []).append(run["scores"]["WER"])
    for system, each in rates.items():
        if len(each) > 1:
            print(f"{'mean':10} {system}  WER {fmean(each):.2f}")


if __name__ == "__main__":
    main()
