"""faster-whisper's transcripts, with its own defaults, for the accuracy benchmark.

It runs in a process of its own, because CTranslate2 finds cuBLAS only through the environment
that its process starts with.
"""

import dataclasses
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

import whisper_gpu
from benchmarks import machine
from benchmarks.scores import Result
from benchmarks.settings import Settings
from whisper_gpu.model.checkpoints import open_checkpoint
from whisper_gpu.model.checkpoints.hub import locate
from whisper_gpu.model.checkpoints.official import REPOSITORIES


class FasterWhisper:
    """It has the weights, the device and the compute type of our model."""

    def __init__(self, name: str, ours: whisper_gpu.Model) -> None:
        if not Path(name).is_dir():
            # The converter reads the tokenizer's files, which the product does not download.
            patterns = ["tokenizer*.json", "*tokens*.json"]
            snapshot_download(REPOSITORIES.get(name, name), allow_patterns=patterns)
        self._scratch = tempfile.TemporaryDirectory(prefix="whisper-gpu-benchmarks-")
        settings = Settings(
            model=locate(name, None),
            device=ours.device,
            compute_type=ours.compute_type,
            shapes=[],
            tokens=0,
            speech=[],
            beam=0,
            scratch=Path(self._scratch.name),
        )
        machine.lend_cublas(settings.scratch)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(_load, settings).result()

    def transcribe(
        self, recordings: list[np.ndarray], options: dict[str, Any], *, batched: bool
    ) -> list[Result]:
        return self._process.submit(_transcribe, recordings, options, batched).result()


_loaded: list[Any] = []  # the model, in the worker process


def _load(settings: Settings) -> None:
    from benchmarks.peers.ctranslate import convert, load_speech_model

    _loaded.append(load_speech_model(convert(open_checkpoint(settings.model), settings), settings))


def _transcribe(
    recordings: list[np.ndarray], options: dict[str, Any], batched: bool
) -> list[Result]:
    from faster_whisper import BatchedInferencePipeline

    [model] = _loaded
    transcribe = BatchedInferencePipeline(model).transcribe if batched else model.transcribe
    results: list[Result] = []
    for samples in recordings:
        found, info = transcribe(samples, **options)
        segments = list(map(dataclasses.asdict, found))
        text = "".join(segment["text"] for segment in segments)
        results.append({"text": text, "segments": segments, "language": info.language})
    return results
