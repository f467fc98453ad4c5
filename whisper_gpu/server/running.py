"""uvicorn, made to finish the work in flight when it is told to stop."""

import asyncio
import logging
import socket
from types import FrameType

import uvicorn

from whisper_gpu.api import Model
from whisper_gpu.server.address import url_of
from whisper_gpu.server.app import create_app
from whisper_gpu.server.captions import MAX_MESSAGE_BYTES
from whisper_gpu.server.service import Service
from whisper_gpu.server.settings import Settings

_log = logging.getLogger("whisper_gpu")


class Server(uvicorn.Server):
    """`run([socket])` serves until SIGTERM or SIGINT, or until `should_exit` is set."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.service = Service(model, settings)
        super().__init__(
            uvicorn.Config(
                create_app(self.service),
                # httptools drops the body of a request that offers HTTP/2, as Java's client does.
                http="h11",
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
        for bound in sockets or ():
            _log.info("listening on %s", url_of(bound))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, it does not die of the signal afterwards, so the exit status is 0."""
        if self.should_exit:
            self._loop.call_soon_threadsafe(self._drop_clients)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        service = self.service
        for listener in self.servers:
            listener.close()
        service.stopping.set()
        if busy := service.requests.taken + service.streams.taken:
            _log.info("finishing %d in flight; a second signal drops them", busy)
        while service.streams.taken:  # uvicorn would cut them off before their last words
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)

    def _drop_clients(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
