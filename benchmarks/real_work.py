"""The jobs that people bring, with the default settings: a long file, and many short clips."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

import whisper_gpu
from benchmarks import startup
from benchmarks.settings import Row, Settings
from whisper_gpu.files import is_recording

N_CLIPS = 600
_REPEATS = 3
_AS_THE_COMMAND: dict[str, Any] = {"subtitle_timing": True}

# Takes paths or samples, and returns a text for each.
Transcribe = Callable[[list[Any]], list[str]]


def prepare_ours(settings: Settings) -> Iterator[Row]:
    load_model = whisper_gpu.load_model  # the first use imports it
    backend = settings.take_path()

    def transcribe(model: whisper_gpu.Model, sources: list[Any]) -> list[str]:
        if len(sources) == 1:
            return [model.transcribe(sources[0], **_AS_THE_COMMAND).text]
        texts = []
        for outcome in model.transcribe_many(sources, **_AS_THE_COMMAND):
            if outcome.result is None:
                raise RuntimeError(outcome.error)
            texts.append(outcome.result.text)
        return texts

    def measure() -> Iterator[Row]:
        with load_model(
            settings.model, settings.device, compute_type=settings.compute_type, backend=backend
        ) as model:
            gc.freeze()  # as for the peer
            for work, sources in _jobs(settings):
                run = partial(_time, partial(transcribe, model), sources)
                first = run()  # captures the graphs
                rows = [run() for _ in range(_REPEATS)]
                seconds = statistics.median(row["seconds"] for row in rows)
                yield rows[-1] | {"work": work, "seconds": seconds, "first": first["seconds"]}
        for path in settings.recordings[:1]:
            command = startup.Command(settings, path)
            command.seconds()  # fills the kernel cache
            seconds = statistics.median(command.seconds() for _ in range(_REPEATS))
            work = f"{path.name}, the command beyond starting torch"
            yield {"work": work, "seconds": seconds - command.torch_seconds()}

    return measure()


def prepare_peer(settings: Settings) -> Iterator[Row]:
    """faster-whisper's batched pipeline, timed once after a clip. It is not asked to time words."""
    from benchmarks.peers.ctranslate import prepare_speech

    load = prepare_speech(settings, beam=5)

    def measure() -> Iterator[Row]:
        in_language = load()

        def transcribe(sources: list[Any]) -> list[str]:
            return in_language(sources, None)

        transcribe([startup.SAMPLES / "austen-1.wav"])
        gc.freeze()  # faster-whisper collects garbage after each file: spare it torch's heap
        for work, sources in _jobs(settings):
            yield _time(transcribe, sources) | {"work": work}

    return measure()


def _jobs(settings: Settings) -> Iterator[tuple[str, list[Any]]]:
    for path in settings.recordings:
        yield f"{path.name}, from its path", [path]
    for path in settings.recordings[:1]:
        yield f"{path.name}, from memory", [whisper_gpu.load_audio(path)]
    if settings.clips:
        paths = [path for path in sorted(settings.clips.iterdir()) if is_recording(path.name)]
        clips: list[np.ndarray] = list(map(whisper_gpu.load_audio, paths))
        yield f"{N_CLIPS} clips, from memory", list(islice(cycle(clips), N_CLIPS))


def _time(transcribe: Transcribe, sources: list[Any]) -> Row:
    start = time.perf_counter()
    texts = transcribe(sources)
    return {"seconds": time.perf_counter() - start, "words": len(" ".join(texts).split())}
