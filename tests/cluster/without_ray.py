"""The command with its real worker in this process, and a model that reads a file's text."""

import json
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace

import pyarrow as pa
import torch

import whisper_gpu
from whisper_gpu import AudioError, OptionError, Segment, Transcript
from whisper_gpu.audio.sources import as_file
from whisper_gpu.cluster import job, session
from whisper_gpu_cli.main import main


class StandIn:
    def __init__(self):
        self.heard = []

    @contextmanager
    def transcribe_many(self, inputs, **options):
        yield (self._outcome(item["audio"]) for item in inputs)

    def _outcome(self, audio):
        try:
            text = self._read(audio)
        except AudioError as error:
            return SimpleNamespace(result=None, error=error)
        self.heard.append(text)
        if text == "interrupt":
            raise KeyboardInterrupt
        if text == "end the task":
            raise RuntimeError("ended")
        error = {
            "bad": AudioError("not audio"),
            "bug": KeyError("bug"),
            "unsuitable": OptionError("the model knows only English"),
            "break the GPU": torch.AcceleratorError("CUDA error"),
        }.get(text)
        result = Transcript(
            text=text,
            segments=[Segment(start=0, end=1, text=text)],
            language="de" if text == "hallo" else "en",
            model="tiny",
            warnings=["2 s were lost"] if text == "damaged" else [],
        )
        return SimpleNamespace(result=None if error else result, error=error)

    def _read(self, audio):
        with ExitStack() as resources:
            return as_file(audio, resources)[0].open().read().decode()


def install(monkeypatch):
    def in_this_process(recordings, pool, work):
        worker = job.Worker(work, pool.device, None)
        for recording in recordings:
            yield worker(pa.table({"recordings": [json.dumps([recording])]}))

    model = StandIn()
    monkeypatch.setattr(whisper_gpu, "load_model", lambda *arguments, **keywords: model)
    monkeypatch.setattr(session, "connected", lambda *arguments: nullcontext([{"CPU": 8}]))
    monkeypatch.setattr(job, "_through_ray", in_this_process)
    return model


def cluster(*words):
    return main(["cluster", "-o", "out", *map(str, words)])
