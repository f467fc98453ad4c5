"""uvicorn, made to finish the work in flight when it is told to stop, and to stop if it fails."""

import asyncio
import logging
import socket
from collections.abc import Callable
from functools import partial
from types import FrameType

import uvicorn

from whisper_gpu.api import Model, load_model
from whisper_gpu.server.address import url_of
from whisper_gpu.server.app import create_app
from whisper_gpu.server.captions import MAX_MESSAGE_BYTES
from whisper_gpu.server.connections import Connection, IdleConnections, raise_file_limit
from whisper_gpu.server.service import Service
from whisper_gpu.server.settings import Settings

_ACCEPTED_AT_ONCE = 32  # so that a burst cannot use up the open files before idle ones are closed
_BACKLOG = 4096  # connections that the system holds until they are accepted
_LAST_ANSWERS = 2  # seconds between a failure of the device and the exit
_CHORE_INTERVAL = 0.25  # seconds

_log = logging.getLogger("whisper_gpu")


class Server(uvicorn.Server):
    """`run([socket])` serves until SIGTERM or SIGINT, or until `service.health` has a failure."""

    def __init__(
        self, model: Model, settings: Settings, load: Callable[[str], Model] = load_model
    ) -> None:
        self.service = Service(model, settings, load)
        self._idle = IdleConnections(limit=raise_file_limit() // 2)
        super().__init__(
            uvicorn.Config(
                create_app(self.service),
                # It is h11's, since httptools drops the body of a request that offers HTTP/2, as
                # Java's client does.
                http=partial(Connection, self._idle),  # type: ignore[arg-type]
                backlog=_ACCEPTED_AT_ONCE,
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                ws_max_size=MAX_MESSAGE_BYTES,
                ws_per_message_deflate=False,  # sound does not compress that way
                # A sender that is made to wait cannot get its answer to a ping through.
                ws_ping_timeout=None,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        await super().startup(sockets)
        chores = self._close_idle(), self._unload_idle(), self._exit_on_failure()
        self._chores = [asyncio.create_task(chore) for chore in chores]
        for bound in sockets or ():
            bound.listen(_BACKLOG)  # asyncio has one number for both
            _log.info("listening on %s", url_of(bound))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, it does not die of the signal afterwards, so the exit status is 0."""
        if self.should_exit:
            self._loop.call_soon_threadsafe(self._abandon_work)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        service = self.service
        for listener in self.servers:
            listener.close()
        service.stopping.set()
        if busy := service.requests.taken + service.streams.taken:
            _log.info("finishing %d in flight; a second signal drops them", busy)
        # uvicorn would cut them off before their last words.
        while service.streams.taken and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)

    async def _close_idle(self) -> None:
        while True:
            await asyncio.sleep(_CHORE_INTERVAL)
            self._idle.close_silent(self.service.settings.idle_timeout)

    async def _unload_idle(self) -> None:
        while seconds := self.service.settings.unload_after:
            await asyncio.sleep(_CHORE_INTERVAL)
            for served in self.service.models.all:
                await served.unload_if_idle(seconds)

    async def _exit_on_failure(self) -> None:
        await self.service.health.watch()
        await asyncio.sleep(_LAST_ANSWERS)  # for `/health`, and for the requests that have failed
        self._abandon_work()

    def _abandon_work(self) -> None:
        """A request that waits for its model does not notice that its client has been dropped."""
        self.should_exit = self.force_exit = True
        self._drop_clients()

    def _drop_clients(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
