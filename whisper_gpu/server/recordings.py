"""`/v1/audio/transcriptions` and `/v1/audio/translations`: an upload to its transcript.

The event loop shares the interpreter's lock with the engine's thread, whose Python sets the pace
on a GPU. These routes are therefore plain ASGI, and use no thread for a request.
"""

import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from whisper_gpu.errors import AudioError, TooLongError
from whisper_gpu.options import asking_for_speakers
from whisper_gpu.results import Segment
from whisper_gpu.server import bodies
from whisper_gpu.server.fields import Fields, Order, read_order
from whisper_gpu.server.refusals import Refusal, refusal_for
from whisper_gpu.server.service import Service
from whisper_gpu.server.uploads import Upload
from whisper_gpu.transcript import Transcript

_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx would hold the events back
]


class _Progress(NamedTuple):
    done: float  # seconds of audio
    total: float | None


_News = Segment | _Progress | Future[Transcript]  # the finished future comes last


class RecordingRoute:
    def __init__(self, service: Service, task: str) -> None:
        self._service, self._task = service, task

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, settings = self._service, self._service.settings
        events = _Events(send, settings.idle_timeout)
        request = Request(scope, receive)
        try:
            with service.requests.take(), Upload(request, settings) as upload:
                await upload.read()
                fields = Fields(request.query_params.multi_items() + upload.fields)
                order = read_order(fields, self._task, settings, service.model_names)
                await service.prepare(self._task, bool(asking_for_speakers(order.options)))
                transcript = await self._transcribe(upload, order, receive, events)
            service.audio_seconds.labels("upload").inc(transcript.duration)
            if order.format == "diarized_json":
                known = dict(order.options.get("known_speakers", ()))
                await asyncio.to_thread(bodies.letter_speakers, transcript, known)
                if order.stream:
                    await events.diarized(transcript.segments)
            if order.stream:
                done = await asyncio.to_thread(_as_dict, transcript, order)
                return await events.end({"type": "transcript.text.done", **done})
            if order.format in ("json", "text") and not order.with_files:
                response = _response(transcript, order)
            else:  # laying out hours of subtitles must not hold up other requests
                response = await asyncio.to_thread(_response, transcript, order)
        except ClientDisconnect:
            return
        except Exception as error:
            refusal = refusal_for(error)
            if events.has_begun:
                return await events.end(refusal.body())
            response = refusal.response()
        await response(scope, receive, send)

    async def _transcribe(
        self, upload: Upload, order: Order, receive: Receive, events: "_Events"
    ) -> Transcript:
        is_verbose, is_first = order.format == "verbose_json", True
        with self._work(upload, order, receive) as inbox:
            while not isinstance(news := await inbox.get(), Future):
                if isinstance(news, Segment):
                    text = news.text.lstrip() if is_first else news.text
                    is_first = is_first and not text
                    await events.delta(text, {"segment": news.to_dict()} if is_verbose else {})
                else:
                    await events.delta("", {"progress": news._asdict()})
        if news.cancelled():
            raise ClientDisconnect
        try:
            return news.result()
        except TooLongError as error:
            limit = self._service.settings.max_audio_seconds
            message = f"{upload.name} is longer than the limit of {limit:g} s: split it"
            raise Refusal(400, "audio_too_long", message, "file") from error
        except AudioError as error:
            message = str(error).replace(upload.path, upload.name)
            raise Refusal(400, "invalid_audio", message, "file") from error

    @contextmanager
    def _work(
        self, upload: Upload, order: Order, receive: Receive
    ) -> Iterator[asyncio.Queue[_News]]:
        """Runs a transcription until the block is left, or the client leaves."""
        loop, inbox = asyncio.get_running_loop(), asyncio.Queue[_News]()

        def post(news: _News) -> None:
            loop.call_soon_threadsafe(inbox.put_nowait, news)

        def post_progress(done: float, total: float | None) -> None:
            post(_Progress(done, total))

        future = self._service.model.submit(
            upload.path,
            on_segment=post if order.stream and order.format != "diarized_json" else None,
            on_progress=post_progress if order.stream and order.format == "verbose_json" else None,
            max_duration=self._service.settings.max_audio_seconds,
            **order.options,
        )
        future.add_done_callback(post)
        departure = asyncio.ensure_future(receive())  # after the body, the only message left
        departure.add_done_callback(lambda _: future.cancel())
        try:
            yield inbox
        finally:
            departure.cancel()


class _Events:
    """Server-sent events. The status waits for the first, so that bad audio is still a 400."""

    def __init__(self, send: Send, patience: float) -> None:
        self.has_begun = False
        self._send, self._patience = send, patience

    async def delta(self, text: str, extras: dict[str, Any]) -> None:
        event = {"type": "transcript.text.delta", "delta": text, **extras}
        await self._write(f"data: {json.dumps(event)}\n\n", more=True)

    async def diarized(self, segments: list[Segment]) -> None:
        for segment in segments:
            event = bodies.diarized_segment(segment)
            text = segment.text if segment.id else segment.text.lstrip()
            await self.delta(text, {"segment_id": event["id"]})
            await self._write(f"data: {json.dumps(event)}\n\n", more=True)

    async def end(self, event: dict[str, Any]) -> None:
        with suppress(ClientDisconnect):
            await self._write(f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n", more=False)

    async def _write(self, text: str, more: bool) -> None:
        if not self.has_begun:
            self.has_begun = True
            start = {"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS}
            await self._send(start)
        try:
            async with asyncio.timeout(self._patience):
                body = {"type": "http.response.body", "body": text.encode(), "more_body": more}
                await self._send(body)
        except TimeoutError:  # the client has stopped reading
            raise ClientDisconnect from None


def _as_dict(transcript: Transcript, order: Order) -> dict[str, Any]:
    body = bodies.plain(transcript)
    if order.format == "verbose_json":
        body |= bodies.details(transcript, order.options["task"], order.granularities)
    elif order.format == "diarized_json":
        body |= bodies.diarized(transcript, order.options["task"])
    if order.with_files:
        body["files"] = bodies.files(transcript)
    return body


def _response(transcript: Transcript, order: Order) -> Response:
    if order.format.endswith("json"):
        content = json.dumps(_as_dict(transcript, order) | bodies.usage(transcript))
    elif order.format == "text" and transcript.speakers:
        content = bodies.files(transcript, ("txt",))["txt"]
    elif order.format == "text":
        content = bodies.plain(transcript)["text"] + "\n"
    else:
        content = bodies.files(transcript, (order.format,))[order.format]
    headers = bodies.warning_headers(transcript)
    return Response(content, headers=headers, media_type=bodies.MEDIA_TYPES[order.format])
