"""How well and how fast a given text is aligned: python -m benchmarks.align MEASURE FOLDER

script     the folder's references as one unpunctuated line each (needs utterances.tsv)
edited     the same with a tenth of the utterances removed, and as many foreign ones put in
words      word boundaries, beside stable-ts if it is installed (needs words.tsv)
subtitles  each recording's own subtitles, shifted and stretched, with a minute of audio cut out
speed      aligning against transcribing, on the recordings joined and repeated to --minutes
pacing     the gaps and reading speeds of each recording's subtitles
languages  the share of each reference that is heard, and whether another one is refused
"""

import argparse
import functools
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import accumulate, cycle, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pysubs2
import soundfile
import torch

import whisper_gpu
from benchmarks.tables import read_table
from whisper_gpu import AlignmentError, Model, Transcript, Word, formats
from whisper_gpu.audio import SAMPLE_RATE, load_audio

_NEAR = 0.3  # seconds
_FRAME = SAMPLE_RATE // 100  # samples
_SPEECH_RANGE = 25  # decibels below an utterance's loud frames, down to which a frame is speech
_SHIFT, _STRETCH, _CUT = 7.0, 1.04, 60.0  # seconds, a factor, seconds

Scores = dict[str, Any]


class Utterance(NamedTuple):
    text: str
    span: tuple[float, float] | None  # of its speech; None if it is not in the recording


def chapters(folder: Path) -> Iterator[tuple[np.ndarray, list[Utterance]]]:
    for file, rows in groupby(read_table(folder / "utterances.tsv"), lambda row: row["file"]):
        audio = load_audio(folder / file)
        joins = [(row["text"], float(row["start"]), float(row["end"])) for row in rows]
        yield audio, [Utterance(text, speech_span(audio, *span)) for text, *span in joins]


def speech_span(audio: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """An utterance's joins lie in pauses. Its speech is found by level, not by our own detector.

    It reaches from the first 50 ms of loud frames to the last, which passes over clicks.
    """
    samples = audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    levels = 10 * np.log10(np.mean(frames**2, axis=1) + 1e-12)
    is_loud = levels > np.percentile(levels, 95) - _SPEECH_RANGE
    runs = np.flatnonzero(np.convolve(is_loud, np.ones(5), "valid") == 5)
    return start + runs[0] / 100, start + (runs[-1] + 5) / 100


def align_utterances(
    model: Model, audio: np.ndarray, script: list[Utterance], counts: Counter[str]
) -> tuple[Transcript, list[list[bool]]]:
    """Count what was placed well. Also gives, for each word of each, whether it was heard."""
    text = " ".join(utterance.text for utterance in script)
    result = model.align(audio, text, language="en")
    words = [word for segment in result.segments for word in segment.words or ()]
    heard = [not segment.unheard for segment in result.segments for _ in segment.words or ()]
    counts["texts changed"] += "".join(word.word for word in words) != text
    counts["words out of order"] += sum(b.start < a.end for a, b in pairwise(words))
    spans = list(pairwise(accumulate((len(each.text.split()) for each in script), initial=0)))
    for utterance, (first, stop) in zip(script, spans, strict=True):
        if utterance.span:
            errors = np.subtract((words[first].start, words[stop - 1].end), utterance.span)
            counts["utterances"] += 1
            counts[f"within {_NEAR} s"] += bool(np.abs(errors).max() <= _NEAR)
            counts["words"] += stop - first
            counts["words not placed"] += heard[first:stop].count(False)
    return result, [heard[first:stop] for first, stop in spans]


def script(model: Model, args: argparse.Namespace) -> Scores:
    counts = Counter[str]()
    for audio, utterances in chapters(args.folder):
        result, _ = align_utterances(model, audio, utterances, counts)
        counts["passages said to have no text"] += len(result.unscripted or ())
    return dict(counts)


def edited(model: Model, args: argparse.Namespace) -> Scores:
    """A change counts as reported if over half of its words, or of its time, is."""
    counts, chance, every = Counter[str](), random.Random(args.seed), list(chapters(args.folder))
    for audio, utterances in every:
        others = [each.text for _, its in every if its is not utterances for each in its]
        removed = chance.sample(utterances, round(len(utterances) / 10))
        script = [each for each in utterances if each not in removed]
        for text in chance.sample(others, len(removed)):
            script.insert(chance.randint(0, len(script)), Utterance(text, None))
        result, heard = align_utterances(model, audio, script, counts)
        for utterance, its in zip(script, heard, strict=True):
            if not utterance.span:
                counts["foreign"] += 1
                counts["foreign reported"] += its.count(False) > len(its) / 2
        for start, end in (each.span for each in removed if each.span):
            overlaps = (min(end, p.end) - max(start, p.start) for p in result.unscripted or ())
            counts["removed"] += 1
            counts["removed reported"] += bool(sum(max(o, 0) for o in overlaps) > (end - start) / 2)
    return dict(counts)


def words(model: Model, args: argparse.Namespace) -> Scores:
    """Both get the reference's words, and each boundary of each word counts."""
    systems = {"whisper-gpu": lambda audio, text: _words(model.align(audio, text, language="en"))}
    if find_spec("stable_whisper"):
        systems["stable-ts"] = _stable_ts(args.model)
    errors: dict[str, list[np.ndarray]] = {name: [] for name in systems}
    for file, group in groupby(read_table(args.folder / "words.tsv"), lambda row: row["file"]):
        rows, audio = list(group), load_audio(args.folder / file)
        for name, align in systems.items():
            found = align(audio, " ".join(row["word"] for row in rows))
            for row, word in zip(rows, found, strict=True):
                expected = float(row["start"]), float(row["end"])
                errors[name].append(1000 * np.abs(np.subtract((word.start, word.end), expected)))
    return {
        name: f"{len(own)} words, mean {np.mean(own):.1f} ms, median {np.median(own):.1f} ms"
        for name, own in errors.items()
    }


def _words(result: Transcript) -> list[Word]:
    return [word for segment in result.segments for word in segment.words or ()]


def _stable_ts(name: str) -> Any:
    import stable_whisper

    from benchmarks.peers.openai import build_model
    from whisper_gpu.model.checkpoints import open_checkpoint

    peer = build_model(open_checkpoint(name), torch.device("cpu"))
    stable_whisper.modify_model(peer)
    return lambda audio, text: peer.align(audio, text, language="en", verbose=None).all_words()


def subtitles(model: Model, args: argparse.Namespace) -> Scores:
    """The cues that the cut touches are counted apart: they have no right time."""
    counts = Counter[str]()
    for row in read_table(args.folder / "refs.tsv"):
        audio = load_audio(args.folder / row["file"])
        right, wrong = _own_cues(model, args.folder / row["file"]), pysubs2.SSAFile()
        for cue in right:
            start, end = (round(t * _STRETCH + 1000 * _SHIFT) for t in (cue.start, cue.end))
            wrong.append(pysubs2.SSAEvent(start, end, cue.text))
        cut = len(audio) / SAMPLE_RATE / 3
        shorter = np.delete(audio, slice(*(round(t * SAMPLE_RATE) for t in (cut, cut + _CUT))))
        mended = _cues(model.align(shorter, wrong.to_string("srt"), language=row["language"]))
        for cue, back in zip(right, mended, strict=True):
            counts["texts changed"] += cue.text != back.text
            span = np.array([cue.start, cue.end]) / 1000
            if span[1] > cut and span[0] < cut + _CUT:
                counts["in the cut"] += 1
                counts["in the cut, and given no time"] += back.start == back.end
                continue
            errors = np.array([back.start, back.end]) / 1000 - (span - _CUT * (span[0] > cut))
            counts["cues"] += 1
            counts[f"within {_NEAR} s"] += bool(np.abs(errors).max() <= _NEAR)
    return dict(counts)


@functools.cache
def _own_cues(model: Model, audio: Path) -> pysubs2.SSAFile:
    return _cues(model.transcribe(audio, subtitle_timing=True))


def _cues(result: Transcript) -> pysubs2.SSAFile:
    return pysubs2.SSAFile.from_string(formats.render(result, ["srt"], formats.Layout())["srt"])


def pacing(model: Model, args: argparse.Namespace) -> Scores:
    counts, two_frames = Counter[str](), 2000 / 24
    for row in read_table(args.folder / "refs.tsv"):
        audio = load_audio(args.folder / row["file"])
        cues, end = _own_cues(model, args.folder / row["file"]), 1000 * len(audio) // SAMPLE_RATE
        gaps = [after.start - before.end for before, after in pairwise(cues)]
        free = pairwise([cues[0].start, *gaps, end - cues[-1].end])
        counts["cues"] += len(cues)
        counts["gaps under two frames"] += sum(0 < gap < two_frames for gap in gaps)
        for cue, beside in zip(cues, free, strict=True):
            is_fast = 1000 * len(cue.plaintext) > 20 * cue.duration
            counts["too fast"] += is_fast
            counts["too fast beside free time"] += is_fast and max(beside) > 0
    return dict(counts)


def languages(model: Model, args: argparse.Namespace) -> Scores:
    """The wrong text is another in the same language, if there is one."""
    counts, rows = Counter[str](), read_table(args.folder / "refs.tsv")
    for row in rows:
        others = sorted(
            (each for each in rows if each["text"] != row["text"]),
            key=lambda each: each["language"] != row["language"],
        )
        counts["recordings"] += 1
        for kind, text in (("right", row["text"]), ("wrong", others[0]["text"])):
            try:
                result = model.align(args.folder / row["file"], text, language=row["language"])
            except AlignmentError:
                counts[f"{kind} texts refused"] += 1
                continue
            if kind == "right":
                counts["characters"] += len(text)
                counts["not heard"] += sum(len(s.text) for s in result.segments if s.unheard)
    return dict(counts)


def speed(model: Model, args: argparse.Namespace) -> Scores:
    """From one file to the result, with the defaults. The two take turns."""
    parts, texts = [], []
    clips = [
        (load_audio(args.folder / r["file"]), r["text"])
        for r in read_table(args.folder / "refs.tsv")
    ]
    for audio, text in cycle(clips):
        parts.append(audio)
        texts.append(text)
        if sum(map(len, parts)) >= args.minutes * 60 * SAMPLE_RATE:
            break
    clock = time.process_time if model.device.type == "cpu" else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "joined.wav"), np.concatenate(parts), SAMPLE_RATE)
        calls = {
            "transcribe": lambda: model.transcribe(path, language="en"),
            "align": lambda: model.align(path, "\n".join(texts), language="en"),
        }
        seconds: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(args.repeats):
            for name, call in calls.items():
                start = clock()
                call()
                seconds[name].append(round(clock() - start, 2))
                print(name, seconds[name][-1], flush=True)
    ratio = min(seconds["align"]) / min(seconds["transcribe"])
    minutes = sum(map(len, parts)) / SAMPLE_RATE / 60
    return {"minutes": round(minutes, 1), **seconds, "ratio of the fastest": round(ratio, 2)}


_MEASURES = {f.__name__: f for f in (script, edited, words, subtitles, speed, pacing, languages)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measures", nargs="+", choices=_MEASURES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--seed", type=int, default=0, help="chooses the edits")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each (default: 3)")
    args = parser.parse_args(arguments)
    with whisper_gpu.load_model(args.model) as model:
        for name in args.measures:
            scores = _MEASURES[name](model, args)
            print(
                f"{name}:",
                "; ".join(f"{key}: {value}" for key, value in scores.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
