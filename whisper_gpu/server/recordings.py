"""`/v1/audio/transcriptions` and `/v1/audio/translations`: an upload to its transcript."""

import asyncio
import json
from contextlib import suppress
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from whisper_gpu.results import Segment
from whisper_gpu.server import bodies
from whisper_gpu.server.fields import Fields
from whisper_gpu.server.orders import Order, read_order
from whisper_gpu.server.service import Service
from whisper_gpu.server.settings import Settings
from whisper_gpu.server.upload_route import Inbox, UploadRoute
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


class RecordingRoute(UploadRoute):
    """Transcribes or translates an upload, as OpenAI's API does."""

    def __init__(self, service: Service, task: str) -> None:
        super().__init__(service)
        self._task = task

    def read(self, fields: Fields, settings: Settings) -> Order:
        return read_order(fields, self._task, settings)

    async def answer(self, request: Request, upload: Upload, send: Send) -> ASGIApp:
        fields = Fields(request.query_params.multi_items() + upload.fields)
        order = self.read(fields, self.service.settings)
        events = _Events(send, order, self.service.settings.idle_timeout)
        try:
            transcript = await self._transcribe(request, upload, order, events)
            transcript.warnings[:0] = fields.warn_of_the_rest()
            if order.format == "diarized_json":
                known = dict(order.options.get("known_speakers", ()))
                await asyncio.to_thread(bodies.letter_speakers, transcript, known)
                if order.stream:
                    await events.diarized(transcript.segments)
            if order.stream:
                done = await asyncio.to_thread(_as_dict, transcript, order)
                return events.ending({"type": "transcript.text.done", **done})
        except Exception as error:
            if isinstance(error, ClientDisconnect) or not events.has_begun:
                raise
            return events.ending(self.service.refusal_for(error).body())
        if order.format in ("json", "text") and not order.include:
            return _response(transcript, order)
        # Laying out hours of subtitles must not hold up other requests.
        return await asyncio.to_thread(_response, transcript, order)

    async def _transcribe(
        self, request: Request, upload: Upload, order: Order, events: "_Events"
    ) -> Transcript:
        service, inbox = self.service, Inbox()

        def post_progress(done: float, total: float | None) -> None:
            inbox.post(_Progress(done, total))

        # In Azure's addresses the deployment chooses the model, whatever the field says.
        served = service.models.find(request.path_params.get("deployment", order.model))
        streamed = order.format if order.stream else None
        async with served.use(order.options) as model:
            work = model.submit(
                upload.path,
                on_segment=inbox.post if streamed not in (None, "diarized_json") else None,
                on_progress=post_progress if streamed == "verbose_json" else None,
                max_duration=service.settings.max_audio_seconds,
                **order.options,
            )
            transcript = await self.result(work, request, upload, inbox, events.report)
        service.audio_seconds.labels("upload").inc(transcript.duration)
        return transcript


class _Events:
    """Server-sent events. The status waits for the first, so that bad audio is still a 400."""

    def __init__(self, send: Send, order: Order, patience: float) -> None:
        self.has_begun = False
        self._send, self._order, self._patience = send, order, patience
        self._has_text = False

    async def report(self, news: Segment | _Progress) -> None:
        if isinstance(news, _Progress):
            return await self._delta("", {"progress": news._asdict()})
        extras: dict[str, Any] = {}
        if self._order.format == "verbose_json":
            extras["segment"] = news.to_dict()
        if "logprobs" in self._order.include:
            extras["logprobs"] = bodies.logprobs([news])
        await self._delta(news.text, extras)

    async def diarized(self, segments: list[Segment]) -> None:
        for segment in segments:
            event = bodies.diarized_segment(segment)
            await self._delta(segment.text, {"segment_id": event["id"]})
            await self._write(f"data: {json.dumps(event)}\n\n", more=True)

    def ending(self, event: dict[str, Any]) -> ASGIApp:
        async def end(scope: Scope, receive: Receive, send: Send) -> None:
            with suppress(ClientDisconnect):
                await self._write(f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n", more=False)

        return end

    async def _delta(self, text: str, extras: dict[str, Any]) -> None:
        text = text if self._has_text else text.lstrip()
        self._has_text = self._has_text or bool(text)
        event = {"type": "transcript.text.delta", "delta": text, **extras}
        await self._write(f"data: {json.dumps(event)}\n\n", more=True)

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
    if order.model == "gpt-transcribe":  # of OpenAI's models, only this one names the languages
        body["languages"] = bodies.languages(transcript)
    if "logprobs" in order.include:
        body["logprobs"] = bodies.logprobs(transcript.segments)
    if "files" in order.include:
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
    headers = bodies.warning_headers(transcript.warnings)
    return Response(content, headers=headers, media_type=bodies.MEDIA_TYPES[order.format])
