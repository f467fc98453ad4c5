"""Live against offline transcription, in real time: python -m benchmarks.live FOLDER

The folder has an utterances.tsv (file, start, end, text). Each file is played to the end of its
last utterance within --seconds. A word's delay runs from its end, as the offline run times it, to
the update that first shows it. Words that the two runs spell differently have none.
"""

import argparse
import asyncio
import itertools
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import torch

import whisper_gpu
from benchmarks import machine, scores
from benchmarks.tables import read_table
from whisper_gpu import LiveUpdate, Model, Transcript, Word
from whisper_gpu.audio import SAMPLE_RATE

_BLOCK = 640  # samples fed at a time: 40 ms
_SAME_WORD = 0.5  # seconds between a provisional word's start and that of its final form
_WARM_UP = 5 * SAMPLE_RATE

Log = list[tuple[float, LiveUpdate]]  # each with its arrival, in seconds from the audio's start


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray
    reference: str
    offline: Transcript


def read_clips(
    model: Model, folder: Path, seconds: float, language: str, files: Sequence[str] = ()
) -> list[Clip]:
    rows = [row for row in read_table(folder / "utterances.tsv") if float(row["end"]) <= seconds]
    clips = []
    for name in files or dict.fromkeys(row["file"] for row in rows):
        if not (own := [row for row in rows if row["file"] == name]):
            raise SystemExit(f"no utterance of {name} ends within {seconds:g} s")
        end = round(float(own[-1]["end"]) * SAMPLE_RATE)
        samples = whisper_gpu.load_audio(folder / name)[:end]
        offline = model.transcribe(samples, language=language, word_timestamps=True)
        clips.append(Clip(samples, " ".join(row["text"] for row in own), offline))
    return clips


async def play(model: Model, recordings: Sequence[np.ndarray], **options: Any) -> list[Log]:
    """All at once. They start over one second, so that copies are not cut at the same places."""
    streams = [model.live(**options) for _ in recordings]
    first = time.perf_counter()
    starts = [first + index / len(streams) for index in range(len(streams))]

    async def speak(stream: whisper_gpu.LiveStream, samples: np.ndarray, start: float) -> None:
        for offset in range(0, len(samples), _BLOCK):
            block = samples[offset : offset + _BLOCK]
            await asyncio.sleep(start + (offset + len(block)) / SAMPLE_RATE - time.perf_counter())
            stream.feed(block)
        stream.end()

    async def watch(stream: whisper_gpu.LiveStream, start: float) -> Log:
        return [(time.perf_counter() - start, update) async for update in stream]

    logs = asyncio.gather(*map(watch, streams, starts))
    await asyncio.gather(logs, *map(speak, streams, recordings, starts))
    return logs.result()


def delays(offline: Transcript, log: Log) -> list[tuple[float, float]]:
    """Each word's seconds until it was first shown, and until it was final."""
    finals = [(word, arrival) for arrival, update in log for word in update.final]
    shown: dict[str, list[tuple[float, float]]] = {}
    for arrival, update in log:
        for word in update.provisional + update.final:
            shown.setdefault(_spelling(word), []).append((arrival, word.start))
    expected = [word for segment in offline.segments for word in segment.words or ()]
    spellings = [_spelling(word) for word in expected], [_spelling(word) for word, _ in finals]
    found = []
    for first, other, size in SequenceMatcher(None, *spellings, False).get_matching_blocks():
        for word, (final, arrival) in zip(expected[first:][:size], finals[other:], strict=False):
            sightings = shown[_spelling(word)]
            earliest = min(t for t, start in sightings if abs(start - final.start) <= _SAME_WORD)
            found.append((earliest - word.end, arrival - word.end))
    return found


def _spelling(word: Word) -> str:
    return "".join(filter(str.isalnum, word.word.lower()))


def summarise(clips: Sequence[Clip], logs: Sequence[Log], language: str) -> scores.Scores:
    references = [clip.reference for clip in clips]
    texts = [{"text": "".join(w.word for _, u in log for w in u.final)} for log in logs]
    pairs = zip(clips, logs, strict=True)
    waits = np.array([pair for clip, log in pairs for pair in delays(clip.offline, log)])
    figures = {
        "live WER": scores.word_errors(references, texts, language)["WER"],
        "offline WER": scores.word_errors(references, [c.offline for c in clips], language)["WER"],
        "words timed": len(waits),
    }
    for kind, column in zip(("provisional", "final"), waits.T, strict=True):
        for name, percent in (("median", 50), ("90th percentile", 90), ("99th percentile", 99)):
            figures[f"{kind} {name} s"] = round(float(np.percentile(column, percent)), 2)
    return figures


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", nargs="+", default=[], help="only these")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument(
        "--streams", type=int, default=1, help="at once; files take turns, or are repeated"
    )
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--device")
    parser.add_argument("--compute_type")
    parser.add_argument("--language", default="en")
    parser.add_argument("--beam_size", type=int, default=argparse.SUPPRESS, help="of the streams")
    parser.add_argument("--interval", type=float, default=argparse.SUPPRESS)
    parser.add_argument("--json", type=Path, help="write the figures to this file")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parse_arguments(arguments)
    options = {k: v for k, v in vars(args).items() if k in ("language", "beam_size", "interval")}
    with whisper_gpu.load_model(args.model, args.device, compute_type=args.compute_type) as model:
        report = machine.describe(model.device) | {"threads": torch.get_num_threads()}
        print(model, report, flush=True)
        clips = read_clips(model, args.folder, args.seconds, args.language, args.files)
        clips = list(itertools.islice(itertools.cycle(clips), max(args.streams, len(clips))))
        recordings = [clip.samples for clip in clips]

        def play_together(some: Sequence[np.ndarray]) -> list[Log]:
            return asyncio.run(play(model, some, **options))

        play_together([samples[:_WARM_UP] for samples in recordings[: args.streams]])
        turns = range(0, len(clips), args.streams)
        logs = [log for i in turns for log in play_together(recordings[i : i + args.streams])]
    figures = {"streams": args.streams, **summarise(clips, logs, args.language)}
    print("\n".join(f"{name}: {value}" for name, value in figures.items()))
    if args.json:
        args.json.write_text(json.dumps(report | figures, indent=1), "utf-8")


if __name__ == "__main__":
    main()
