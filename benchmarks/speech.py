"""Real recordings with real weights, from paths to text with the model loaded."""

import csv
import gc
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import whisper_gpu
from benchmarks.settings import Row, Settings

# Takes paths and their language, if known, and returns a text for each.
Transcribe = Callable[[list[Path], str | None], list[str]]

# A module's `prepare_speech` returns a function that loads the model and gives a `Transcribe`.
PEERS = {"faster-whisper": "ctranslate", "openai-whisper": "openai"}

_WARM_UP_CLIP = Path(__file__).parent.parent / "samples" / "austen-1.wav"
_ENDINGS = {".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"}  # for a folder without refs.tsv
_REPEATS = 3  # of ours on a GPU, where a run takes about a second


def prepare_ours(settings: Settings) -> Iterator[Row]:
    load_model = whisper_gpu.load_model  # the first use imports it
    backend = settings.take_path()

    def measure() -> Iterator[Row]:
        with load_model(
            settings.model, settings.device, compute_type=settings.compute_type, backend=backend
        ) as model:
            gc.freeze()  # as for the peers
            for folder in settings.speech:
                for words in (False, True):
                    options = {"beam_size": settings.beam, "word_timestamps": words}
                    run = partial(_time_folder, partial(_transcribe, model, options), folder)
                    first = run()  # compiles the kernels and captures the graphs
                    rows = [run() for _ in range(_REPEATS if settings.on_gpu else 1)]
                    seconds = statistics.median(row["seconds"] for row in rows)
                    times = {"seconds": seconds, "first_seconds": first["seconds"]}
                    yield rows[-1] | options | times

    return measure()


def prepare_peer(settings: Settings, peer: str) -> Iterator[Row]:
    load = importlib.import_module(f"benchmarks.peers.{PEERS[peer]}").prepare_speech(settings)

    def measure() -> Iterator[Row]:
        transcribe = load()
        transcribe([_WARM_UP_CLIP], "en")
        gc.freeze()  # faster-whisper collects garbage after each file: spare it torch's heap
        for folder in settings.speech:
            options = {"beam_size": settings.beam, "word_timestamps": False}
            yield _time_folder(transcribe, folder) | options

    return measure()


def scored(row: Row) -> Row:
    """A row with its texts replaced by their word error rate, if there are references to score."""
    if "texts" not in row:
        return row
    references = _references(Path(row["folder"]))
    language = _common_language(references)
    if language is None:
        return row
    from benchmarks.scores import word_errors

    expected = [references[name]["text"] for name in row["texts"]]
    heard = [{"text": text} for text in row["texts"].values()]
    figures = {key: value for key, value in row.items() if key != "texts"}
    return figures | {"wer": word_errors(expected, heard, language)["WER"]}


def _transcribe(
    model: "whisper_gpu.Model", options: dict[str, Any], paths: list[Path], language: str | None
) -> list[str]:
    texts = []
    for outcome in model.transcribe_many(paths, language=language, **options):
        if outcome.result is None:
            raise RuntimeError(outcome.error)
        texts.append(outcome.result.text)
    return texts


def _time_folder(transcribe: Transcribe, folder: Path) -> Row:
    references = _references(folder)
    names = list(references) or sorted(
        path.name for path in folder.iterdir() if path.suffix.lower() in _ENDINGS
    )
    if not names:
        raise ValueError(f"{folder} holds no recordings")
    start = time.perf_counter()
    texts = transcribe([folder / name for name in names], _common_language(references))
    seconds = time.perf_counter() - start
    return {
        "folder": str(folder),
        "seconds": seconds,
        "texts": dict(zip(names, texts, strict=True)),
    }


def _references(folder: Path) -> dict[str, dict[str, str]]:
    if not (folder / "refs.tsv").is_file():
        return {}
    with (folder / "refs.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["file"]: row for row in rows}


def _common_language(references: dict[str, dict[str, str]]) -> str | None:
    languages = {row["language"] for row in references.values()}
    return languages.pop() if len(languages) == 1 else None
