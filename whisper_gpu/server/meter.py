"""Counts, times and logs every request, refused ones included."""

import json
import logging
import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whisper_gpu.server.service import Service

CLIENT_LEFT = 499  # nginx's status for it
_UPGRADED = 101
_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)  # seconds
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class Meter:
    def __init__(
        self, app: ASGIApp, service: Service, routes: Sequence[Any], labelled: Collection[str]
    ) -> None:
        """Of the routes, those whose paths are `labelled` have metrics of their own."""
        self._app, self._routes, self._labelled = app, routes, labelled
        self._has_log = service.settings.access_log
        self._count = Counter(
            "whisper_requests", "Finished requests", ["path", "status"], registry=service.registry
        )
        self._seconds = Histogram(
            "whisper_request_seconds",
            "From a successful request's first byte to its response's last",
            ["path"],
            registry=service.registry,
            buckets=_BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), CLIENT_LEFT

        async def note_status(message: Message) -> None:
            nonlocal status
            is_upgrade = message["type"] == "websocket.accept"
            status = _UPGRADED if is_upgrade else message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            seconds = time.perf_counter() - start
            path = next((r.path for r in self._routes if r.path_regex.match(scope["path"])), None)
            if scope["type"] == "http":
                label = path if path in self._labelled else "other"
                self._count.labels(label, status).inc()
                if status == 200:
                    self._seconds.labels(label).observe(seconds)
            if self._has_log:
                _log_request(scope, path, status, seconds)


def _log_request(scope: Scope, path: str | None, status: int, seconds: float) -> None:
    """No text of the client's is written, since a path or a query may hold a key or a prompt."""
    method = scope.get("method", "GET")
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "client": scope["client"] and scope["client"][0],
        "method": method if method in _METHODS else None,
        "path": path,
        "status": status,
        "seconds": round(seconds, 3),
    }
    logging.getLogger("whisper_gpu.access").info("%s", json.dumps(entry))
