"""What the routes of one server share: the models, the limits and the metrics."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from whisper_gpu.api import Model
from whisper_gpu.server.health import Health
from whisper_gpu.server.models import Models
from whisper_gpu.server.refusals import Refusal, refusal_for
from whisper_gpu.server.settings import Settings


class Places:
    """Room for a number of users. One more is refused rather than made to wait."""

    def __init__(self, limit: int, what: str, gauge: Gauge) -> None:
        self.taken = 0
        self._limit, self._what = limit, what
        gauge.set_function(lambda: self.taken)

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._limit:
            message = f"the server is at its limit of {self._limit} {self._what}: try again shortly"
            raise Refusal(429, "server_busy", message)
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Service:
    def __init__(self, model: Model, settings: Settings, load: Callable[[str], Model]) -> None:
        """`model` is the default one, and `load` gives those in `settings.models`."""
        self.settings, self.models = settings, Models(model, settings, load)
        self.health = Health(self.models)
        self.stopping = asyncio.Event()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Places(
            settings.max_queue,
            "requests",
            Gauge("whisper_requests_in_flight", "Requests in the queue", registry=registry),
        )
        self.streams = Places(
            settings.max_streams,
            "live streams",
            Gauge("whisper_live_streams", "Open live streams", registry=registry),
        )
        self.audio_seconds = Counter(
            "whisper_audio_seconds", "Audio transcribed", ["source"], registry=registry
        )
        if model.device.type == "cuda":
            reserved = Gauge("whisper_gpu_memory_bytes", "Reserved by torch", registry=registry)
            reserved.set_function(lambda: torch.cuda.memory_reserved(model.device))

    def refusal_for(self, error: Exception) -> Refusal:
        refusal = refusal_for(error)
        if refusal.status >= 500:
            self.health.doubt()
        return refusal
