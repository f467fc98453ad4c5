"""`/v1/audio/live`: PCM in and captions out, over a WebSocket. docs/server.md has the protocol."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from whisper_gpu.api import LiveStream, Model
from whisper_gpu.arguments import TEXT, choice, whole
from whisper_gpu.server import bodies
from whisper_gpu.server.fields import Fields, read_options
from whisper_gpu.server.models import ALIAS
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.service import Service

MAX_MESSAGE_BYTES = 2**20
_PROTOCOL = "whisper-gpu"
_SAMPLE_BYTES = 2
_MAX_BACKLOG = 60  # seconds of audio; a sender that is further ahead is made to wait
_NORMAL, _GOING_AWAY, _REFUSED, _FAILED, _BUSY = 1000, 1001, 1008, 1011, 1013  # close codes


async def caption(service: Service, socket: WebSocket) -> None:
    # Refusals come after the handshake, since a browser hides why a handshake failed.
    await socket.accept(_PROTOCOL if _PROTOCOL in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        try:
            service.health.require()
            with service.streams.take():
                last = await _Session(service, socket).run()
            code = _GOING_AWAY if service.stopping.is_set() else _NORMAL
        except WebSocketDisconnect:
            raise
        except Exception as error:
            refusal = service.refusal_for(error)
            last = {"type": "error", **refusal.body()}
            code = {429: _BUSY, 500: _FAILED, 503: _FAILED}.get(refusal.status, _REFUSED)
        await _send(service, socket, last)
        await socket.close(code)


class _Session:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        fields = Fields(socket.query_params.multi_items())
        self._served = service.models.find(fields.one("model", TEXT, ALIAS))
        self._options = read_options(fields, "live", service.settings)
        self._options["word_timestamps"] = True
        self._rate = fields.one("sample_rate", whole(8000, 192_000), 16_000)
        self._channels = fields.one("channels", whole(1, 16), 1)
        self._with_files = bool(fields.every("include", choice("files")))
        fields.refuse_the_rest()
        self._reason: str | None = None  # why the audio ended, once it has

    async def run(self) -> dict[str, Any]:
        """Send captions until all the audio is final, and return the last message."""
        async with self._served.use(self._options) as model:
            return await self._caption(model)

    async def _caption(self, model: Model) -> dict[str, Any]:
        service = self._service
        live = model.live(sample_rate=self._rate, channels=self._channels, **self._options)
        with live:
            await _send(service, self._socket, {"type": "ready"})
            tasks = [
                asyncio.create_task(self._listen(live)),
                asyncio.create_task(self._report(live)),
            ]
            stopping = asyncio.create_task(service.stopping.wait())
            stopping.add_done_callback(lambda _: self._end(live, "shutdown"))
            try:
                await next(asyncio.as_completed(tasks))  # `_listen` ends only by raising
            finally:
                for task in (*tasks, stopping):
                    task.cancel()
                await asyncio.gather(*tasks, stopping, return_exceptions=True)
            transcript = live.result()
        done = {"type": "done", "reason": self._reason, **bodies.plain(transcript)}
        done |= {"language": transcript.language, "duration": transcript.duration}
        if self._with_files:
            done["files"] = await asyncio.to_thread(bodies.files, transcript)
        return done

    def _end(self, live: LiveStream, reason: str) -> None:
        self._reason = self._reason or reason
        live.end()

    async def _listen(self, live: LiveStream) -> None:
        settings, heard = self._service.settings, self._service.audio_seconds.labels("live")
        frame = _SAMPLE_BYTES * self._channels
        room = round(settings.max_audio_seconds * self._rate) * frame  # bytes
        while True:
            try:
                async with asyncio.timeout(None if self._reason else settings.idle_timeout):
                    message = await self._socket.receive()
            except TimeoutError:
                self._end(live, "idle")
                continue
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect(message["code"])
            if (pcm := message.get("bytes")) is None:
                _check_is_end(message["text"])
                self._end(live, "end")
            elif not self._reason:
                live.feed(pcm[:room])
                heard.inc(min(len(pcm), room) / frame / self._rate)
                room -= len(pcm)
                if room < 0:
                    self._end(live, "too_long")
                while live.backlog > _MAX_BACKLOG:
                    await asyncio.sleep(0.05)

    async def _report(self, live: LiveStream) -> None:
        async for update in live:
            await _send(self._service, self._socket, {"type": "update", **update.to_dict()})


async def _send(service: Service, socket: WebSocket, message: dict[str, Any]) -> None:
    try:
        async with asyncio.timeout(service.settings.idle_timeout):
            await socket.send_json(message)
    except TimeoutError:  # the client has stopped reading
        raise WebSocketDisconnect from None


def _check_is_end(text: str) -> None:
    with suppress(ValueError, RecursionError):
        if json.loads(text) == {"type": "end"}:
            return
    message = 'the only text message is {"type": "end"}: send audio as binary 16-bit PCM'
    raise Refusal(400, "invalid_message", message)
