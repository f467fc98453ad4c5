"""Speaker labels: their errors, the time that they add, and how they scale.

    python -m benchmarks.speakers errors FOLDER...
    python -m benchmarks.speakers time FILE_OR_FOLDER --minutes 60
    python -m benchmarks.speakers length FOLDER --hours 1 10

A folder's turns.tsv has the columns file, start, end, speaker and text; the times may be empty. In
a folder with utterances.tsv (file, start, end) each file has one reader, and the files are also
joined in shuffled pieces. `time` and `length` repeat that mix. Only `time` transcribes it.
"""

import argparse
import asyncio
import csv
import random
import re
import resource
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import whisper_gpu
from benchmarks import machine
from benchmarks.speaker_scores import Said, Span, time_errors, word_errors
from whisper_gpu import Model, Segment, Transcript
from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.options import Options
from whisper_gpu.speakers import Diarizer
from whisper_gpu.transcription import heap
from whisper_gpu.transcription.reader import BLOCK

Rows = dict[str, list[dict[str, str]]]  # by file


def read_rows(path: Path) -> Rows:
    rows = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            rows[row["file"]].append(row)
    return rows


def shuffled(folder: Path) -> tuple[np.ndarray, list[Span]]:
    """All the readers' utterances in one recording. Their pauses count as their speech."""
    pieces = []
    for name, rows in read_rows(folder / "utterances.tsv").items():
        samples = whisper_gpu.load_audio(folder / name)
        for row in rows:
            first, stop = (round(float(row[key]) * SAMPLE_RATE) for key in ("start", "end"))
            pieces.append((samples[first:stop], name))
    random.Random(0).shuffle(pieces)
    edges = np.cumsum([0, *(len(samples) for samples, _ in pieces)]) / SAMPLE_RATE
    spans = [(edges[n], edges[n + 1], name) for n, (_, name) in enumerate(pieces)]
    return np.concatenate([samples for samples, _ in pieces]), spans


def _spans(result: Transcript) -> list[Span]:
    return [(turn.start, turn.end, turn.speaker) for turn in result.turns or ()]


def _said(text: str, speaker: str | None) -> list[Said]:
    return [(word, speaker or "") for word in re.findall(r"[\w']+", text.lower())]


def _describe(errors: Sequence[Sequence[float]]) -> str:
    missed, false, confused, _ = 100 * np.sum(errors, 0) / np.sum(errors, 0)[-1]
    parts = f"{missed:.1f} missed, {false:.1f} false, {confused:.1f} confused"
    return f"diarization error {missed + false + confused:.2f}% ({parts})"


def label_alone(model: Model, samples: np.ndarray, n_samples: int) -> Transcript:
    """The turns of the samples, repeated to this length, with no transcription beside them."""
    engine, weights = model._engine(), model._load_speaker_weights()

    def read(first: int) -> np.ndarray:
        heap.count_block()  # as a recording's reader does
        size, start = min(BLOCK, n_samples - first), first % len(samples)
        block = samples[start : start + size]
        return np.concatenate([block, np.resize(samples[:size], size - len(block))])

    async def label() -> Transcript:
        async with asyncio.TaskGroup() as tasks:
            diarizer = Diarizer(engine, weights, Options.parse(diarize=True), 1, tasks)
            for first in range(0, n_samples, BLOCK):
                block = await asyncio.to_thread(read, first)
                await diarizer.hear(0, block, is_last=first + BLOCK >= n_samples)
            # A recording keeps its turns only if it has some text.
            text, seconds = [Segment(start=0, end=0, text="")], n_samples / SAMPLE_RATE
            return await diarizer.label(
                Transcript(text="", segments=text, language=None, duration=seconds)
            )

    return engine.submit(label()).result()


def measure_readers(model: Model, folder: Path) -> None:
    files = (whisper_gpu.load_audio(folder / name) for name in read_rows(folder / "utterances.tsv"))
    found = [len(label_alone(model, each, len(each)).speakers or ()) for each in files]
    print(f"{folder.name}: speakers found in each file: {found}", flush=True)
    samples, spans = shuffled(folder)
    result = label_alone(model, samples, len(samples))
    error = _describe([time_errors(spans, _spans(result))])
    print(f"  shuffled: {len(result.speakers or ())} speakers; {error}", flush=True)


def measure_errors(model: Model, folder: Path, options: dict[str, Any], save: Path | None) -> None:
    in_time, in_words, counts = [], [], []
    for name, rows in read_rows(folder / "turns.tsv").items():
        result = model.transcribe(folder / name, diarize=True, **options)
        if save:
            result.save(save / folder.name / f"{Path(name).stem}.json")
        counts.append(f"{len(result.speakers or ())}/{len({row['speaker'] for row in rows})}")
        expected = [word for row in rows for word in _said(row["text"], row["speaker"])]
        heard = [word for s in result.segments for word in _said(s.text, s.speaker)]
        in_words.append(word_errors(expected, heard))
        if rows[0]["start"]:
            spans = [(float(row["start"]), float(row["end"]), row["speaker"]) for row in rows]
            in_time.append(time_errors(spans, _spans(result)))
    wrong, n_words = np.sum(in_words, 0)
    print(f"{folder.name}: speakers found/present: {' '.join(counts)}")
    print(f"  {100 * wrong / n_words:.2f}% of {n_words} words have the wrong speaker", flush=True)
    if in_time:
        print(f"  {_describe(in_time)}", flush=True)


def measure_time(model: Model, samples: np.ndarray, repeats: int, options: dict[str, Any]) -> None:
    """The two cases take turns, so that a busy machine slows both alike."""

    def run(samples: np.ndarray, diarize: bool) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        model.transcribe(samples, diarize=diarize, **options)
        return time.perf_counter() - wall, time.process_time() - cpu

    # A GPU must first have met every size of batch.
    warm_up = samples if model.device.type == "cuda" else samples[: 5 * SAMPLE_RATE]
    for diarize in (False, True):
        print(f"warm-up, diarize={diarize}: {run(warm_up, diarize)[0]:.2f} s", flush=True)
    runs = [(run(samples, False), run(samples, True)) for _ in range(repeats)]
    print(f"{len(samples) / SAMPLE_RATE / 60:.1f} minutes; medians of {repeats} runs")
    for clock, (plain, labelled) in zip(("wall", "CPU"), np.median(runs, 0).T, strict=True):
        added = f"{labelled - plain:+.2f} s, {labelled / plain - 1:+.0%}"
        print(f"  {clock}: {plain:.2f} s, and {labelled:.2f} s with labels: {added}", flush=True)


def measure_length(
    model: Model, samples: np.ndarray, spans: list[Span], lengths: Sequence[float]
) -> None:
    lap = spans[-1][1]
    label_alone(model, samples, len(samples) if model.device.type == "cuda" else BLOCK)
    for hours in lengths:
        end, wall, cpu = hours * 3600, time.perf_counter(), time.process_time()
        result = label_alone(model, samples, round(end * SAMPLE_RATE))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        laps = ((a + t, b + t, who) for t in np.arange(0, end, lap) for a, b, who in spans)
        expected = [(a, min(b, end), who) for a, b, who in laps if a < end]
        print(
            f"{hours:g} h: {wall:.2f} s; {cpu:.2f} s of CPU; peak memory so far {peak} MB; "
            f"{len(result.speakers or ())} speakers; "
            f"{_describe([time_errors(expected, _spans(result))])}",
            flush=True,
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=("errors", "time", "length"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--device")
    parser.add_argument("--backend", choices=("kernels", "torch"))
    parser.add_argument("--speaker_models", type=Path, help="a folder with the weights")
    parser.add_argument("--language", default="en")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--save", type=Path, help="errors: a folder for the transcripts")
    parser.add_argument("--minutes", type=float, help="time: the file is cut or repeated to this")
    parser.add_argument("--repeats", type=int, default=3, help="time: timed runs (default: 3)")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10], help="for length")
    args = parser.parse_args(arguments)

    options = {"language": args.language, "beam_size": args.beam}
    with whisper_gpu.load_model(
        args.model, args.device, backend=args.backend, speaker_models=args.speaker_models
    ) as model:
        print(
            f"{model.name}, backend {model.backend}, {machine.describe(model.device)['hardware']}"
        )
        for path in args.paths:
            if args.measure == "errors" and (path / "utterances.tsv").exists():
                measure_readers(model, path)
            elif args.measure == "errors":
                measure_errors(model, path, options, args.save)
            elif args.measure == "time":
                samples = shuffled(path)[0] if path.is_dir() else whisper_gpu.load_audio(path)
                if args.minutes:
                    samples = np.resize(samples, round(args.minutes * 60 * SAMPLE_RATE))
                measure_time(model, samples, args.repeats, options)
            else:
                measure_length(model, *shuffled(path), args.hours)


if __name__ == "__main__":
    main()
