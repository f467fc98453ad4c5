"""What the page needs beyond the API: its setup, a sound to play, and downloads of edited text.

Like the API's routes, these keep nothing once they have answered. docs/page.md describes them.
"""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import PurePath

from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from whisper_gpu import formats
from whisper_gpu.arguments import choice, whole
from whisper_gpu.errors import AudioError, TranscriptError
from whisper_gpu.files.finding import RECORDING_ENDINGS
from whisper_gpu.languages import checked_language
from whisper_gpu.server.bodies import json_response
from whisper_gpu.server.fields import Fields
from whisper_gpu.server.playback import write_playable
from whisper_gpu.server.refusals import Refusal, refusal_for
from whisper_gpu.server.service import Service
from whisper_gpu.server.settings import Settings
from whisper_gpu.server.uploads import Upload
from whisper_gpu.transcript import Transcript

_MAX_TRANSCRIPT_MB = 50  # it is parsed in memory; ten hours with word times take about 12

# What is entered in the stack lasts until the response has been sent.
_Answer = Callable[[Request, Upload, Settings, ExitStack], Awaitable[Response]]


def page_routes(service: Service) -> list[Route]:
    async def setup(request: Request) -> Response:
        language = service.settings.language
        return json_response(
            {
                "language": language and checked_language(language),
                "formats": formats.EVERY_FORMAT,
                "endings": sorted(RECORDING_ENDINGS),
            }
        )

    return [
        Route("/page/setup", setup),
        Route("/page/sound", _UploadRoute(service, _sound), methods=["POST"]),
        Route("/page/convert", _UploadRoute(service, _convert), methods=["POST"]),
    ]


class _UploadRoute:
    """Answers an upload within the limits of a transcription, and in one of its places."""

    def __init__(self, service: Service, answer: _Answer) -> None:
        self._service, self._answer = service, answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, settings = Request(scope, receive), self._service.settings

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(settings.idle_timeout):
                await send(message)

        with ExitStack() as resources:
            try:
                resources.enter_context(self._service.requests.take())
                upload = resources.enter_context(Upload(request, settings))
                await upload.read()
                response = await self._answer(request, upload, settings, resources)
            except ClientDisconnect:
                return
            except Exception as error:
                response = refusal_for(error).response()
            with suppress(TimeoutError):  # the client has stopped reading
                await response(scope, receive, send_in_time)


async def _sound(
    request: Request, upload: Upload, settings: Settings, resources: ExitStack
) -> Response:
    fields = Fields(upload.fields)
    track = fields.one("audio_track", whole(0))
    copy = os.path.join(resources.enter_context(tempfile.TemporaryDirectory()), "sound.webm")
    steps = write_playable(upload.path, track, copy, settings.max_audio_seconds)
    resources.callback(steps.close)
    try:
        # A thread is held for one step at a time, so that long recordings take turns.
        while await asyncio.to_thread(next, steps, None) is not None:
            if await request.is_disconnected():
                raise ClientDisconnect
    except AudioError as error:
        raise upload.refusal_for(error) from error
    return FileResponse(copy, media_type="audio/webm")


async def _convert(
    request: Request, upload: Upload, settings: Settings, resources: ExitStack
) -> Response:
    name = Fields(upload.fields).one("format", choice(*formats.EVERY_FORMAT), "json")
    if os.path.getsize(upload.path) > _MAX_TRANSCRIPT_MB * 1e6:
        message = f"the transcript is over {_MAX_TRANSCRIPT_MB} MB: use whisper-gpu convert"
        raise Refusal(413, "file_too_large", message, "file")

    def convert() -> Response:
        transcript, title = Transcript.load(upload.path), PurePath(upload.name).stem
        content = formats.encode(transcript, [name], formats.Layout(), title)[name]
        return Response(content, media_type="application/octet-stream")

    try:
        return await asyncio.to_thread(convert)
    except TranscriptError as error:
        message = f"cannot open {upload.name}: {error}"
        raise Refusal(400, "invalid_transcript", message, "file") from error
