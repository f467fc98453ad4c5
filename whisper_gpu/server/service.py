"""What the routes of one server share: the model, the limits and the metrics."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whisper_gpu.api import Model
from whisper_gpu.options import Task
from whisper_gpu.server.fields import ALIAS
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings

CLIENT_LEFT = 499  # nginx's status for it
_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)  # seconds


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
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.model_names = tuple(dict.fromkeys([model.name, ALIAS]))
        self.stopping = asyncio.Event()
        self._prepared = {("transcribe", False)}
        self._preparing = asyncio.Lock()  # so that waiting requests do not each take a thread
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

    async def prepare(self, task: str | None, diarize: bool = False) -> None:
        """The first translation or labels may load a model, which must not stall other requests."""
        checked: Task = "translate" if task == "translate" else "transcribe"
        if (checked, diarize) not in self._prepared:
            async with self._preparing:
                if (checked, diarize) not in self._prepared:
                    await asyncio.to_thread(self.model.prepare, checked, diarize=diarize)
                    self._prepared.add((checked, diarize))


class Meter:
    """Counts and times every HTTP request, refused ones included."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, paths: Collection[str]) -> None:
        self._app, self._paths = app, paths
        self._count = Counter(
            "whisper_requests", "Finished requests", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "whisper_request_seconds",
            "From a successful request's first byte to its response's last",
            ["path"],
            registry=registry,
            buckets=_BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), CLIENT_LEFT

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            path = scope["path"] if scope["path"] in self._paths else "other"  # bounds the labels
            self._count.labels(path, status).inc()
            if status == 200:
                self._seconds.labels(path).observe(time.perf_counter() - start)
