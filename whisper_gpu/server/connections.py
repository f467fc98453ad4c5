"""Keeps connections that ask for nothing from using up the files that the process may open."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

_WANTED_FILES = 16384


def raise_file_limit() -> int:
    """Returns the limit. It often starts at 1024, for the sake of programs that use select()."""
    if sys.platform == "win32":
        return _WANTED_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than the one that it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class IdleConnections:
    """Those with no request under way. Past the limit, the one that is longest silent is closed."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._last_heard: dict[asyncio.Transport, float] = {}  # the earliest first

    def add(self, transport: asyncio.Transport) -> None:
        self.discard(transport)
        self._last_heard[transport] = time.monotonic()
        if len(self._last_heard) > self._limit:
            self._close_first()

    def discard(self, transport: asyncio.Transport) -> None:
        self._last_heard.pop(transport, None)

    def close_silent(self, seconds: float) -> None:
        latest = time.monotonic() - seconds
        while self._last_heard and next(iter(self._last_heard.values())) < latest:
            self._close_first()

    def _close_first(self) -> None:
        transport = next(iter(self._last_heard))
        self.discard(transport)
        transport.close()


class Connection(H11Protocol):
    """By itself, uvicorn waits for ever for a connection's first request, or the rest of one."""

    def __init__(self, idle: IdleConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._idle = idle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._note_state()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._note_state()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._note_state()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._note_state()

    def _note_state(self) -> None:
        is_http = self in self.connections  # neither closed, nor handed over as a WebSocket
        if is_http and (self.cycle is None or self.cycle.response_complete):
            self._idle.add(self.transport)
        else:
            self._idle.discard(self.transport)
