"""What all routes that take a recording do: wait for a place, store the upload, and answer.

The event loop shares the interpreter's lock with the engine's thread, whose Python sets the pace
on a GPU. These routes are therefore plain ASGI, and use no thread for a request.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from whisper_gpu.errors import AudioError, NoSpeechError
from whisper_gpu.server.fields import Fields
from whisper_gpu.server.service import Service
from whisper_gpu.server.settings import Settings
from whisper_gpu.server.uploads import Upload

T = TypeVar("T")


class Inbox(asyncio.Queue[Any]):
    """Brings news of a request's work from the engine's thread."""

    def __init__(self) -> None:
        super().__init__()
        self._own_loop = asyncio.get_running_loop()

    def post(self, news: object) -> None:
        self._own_loop.call_soon_threadsafe(self.put_nowait, news)


class UploadRoute(ABC):
    file_field = "file"

    def __init__(self, service: Service) -> None:
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self.service.health.require()
            with self.service.requests.take(), self.open_upload(request) as upload:
                await upload.read()
                response = await self.answer(request, upload, send)
        except ClientDisconnect:
            return
        except Exception as error:
            response = self.service.refusal_for(error).response()
        await response(scope, receive, send)

    def open_upload(self, request: Request) -> Upload:
        return Upload(request, self.service.settings, self.file_field)

    @abstractmethod
    def read(self, fields: Fields, settings: Settings) -> object:
        """What the fields ask for. `/openapi.json` lists those that this looks at."""

    @abstractmethod
    async def answer(self, request: Request, upload: Upload, send: Send) -> ASGIApp:
        """The response, or the end of one. It is sent once the upload has been removed."""

    async def result(
        self,
        work: Future[T],
        request: Request,
        upload: Upload,
        inbox: Inbox | None = None,
        report: Callable[[Any], Awaitable[None]] | None = None,
    ) -> T:
        """Wait for the work, and report its news. It is cancelled if the client leaves."""
        inbox = inbox or Inbox()
        work.add_done_callback(inbox.post)
        departure = asyncio.ensure_future(request.receive())  # the only message after the body
        departure.add_done_callback(lambda _: work.cancel())
        try:
            while (news := await inbox.get()) is not work and report:
                await report(news)
        finally:
            departure.cancel()
        if work.cancelled():
            raise ClientDisconnect
        try:
            return work.result()
        except NoSpeechError:
            raise
        except AudioError as error:
            raise upload.refusal_for(error) from error
