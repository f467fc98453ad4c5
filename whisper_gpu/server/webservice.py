"""`/asr` and `/detect-language`, as whisper-asr-webservice has them and Bazarr calls them."""

import asyncio
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from whisper_gpu import formats
from whisper_gpu.arguments import SWITCH, TEXT, choice
from whisper_gpu.errors import NoSpeechError
from whisper_gpu.languages import LANGUAGES
from whisper_gpu.server import bodies
from whisper_gpu.server.fields import Fields, read_options
from whisper_gpu.server.models import ALIAS
from whisper_gpu.server.settings import Settings
from whisper_gpu.server.upload_route import UploadRoute
from whisper_gpu.server.uploads import Upload

MEDIA_TYPES = {
    "txt": "text/plain",
    "vtt": "text/vtt",
    "srt": "application/x-subrip",
    "tsv": "text/tab-separated-values",
    "json": "application/json",
}
_COUNTS = ("min_speakers", "max_speakers")


@dataclass(frozen=True)
class Order:
    model: str
    options: dict[str, Any]
    output: str = "json"


class _WebserviceRoute(UploadRoute):
    file_field = "audio_file"

    def open_upload(self, request: Request) -> Upload:
        # It is taken from the query alone, since it decides how the body is stored.
        is_encoded = Fields(request.query_params.multi_items()).one("encode", SWITCH, True)
        return Upload(request, self.service.settings, self.file_field, is_pcm=not is_encoded)


def _read_model(fields: Fields) -> str:
    fields.one("video_file", TEXT)  # Bazarr's name for the video, which Subgen logs
    return fields.one("model", TEXT, ALIAS)


class AsrRoute(_WebserviceRoute):
    """Transcribes or translates an upload, as whisper-asr-webservice does."""

    def read(self, fields: Fields, settings: Settings) -> Order:
        options = read_options(fields, "upload", settings)
        options["task"] = fields.one("task", choice("transcribe", "translate"), "transcribe")
        if options.get("diarize") is False:  # its clients may send the counts all the same
            options = {name: value for name, value in options.items() if name not in _COUNTS}
        if prompt := fields.one("initial_prompt", TEXT):
            options["initial_prompt"] = prompt
        output = fields.one("output", choice(*MEDIA_TYPES), "txt")
        if fields.one("word_timestamps", SWITCH):
            options["word_timestamps"] = True
        elif output in formats.SUBTITLE_FORMATS:
            options["subtitle_timing"] = True
        return Order(_read_model(fields), options, output)

    async def answer(self, request: Request, upload: Upload, send: Send) -> Response:
        service, fields = self.service, _fields_of(request, upload)
        order = self.read(fields, service.settings)
        limit = service.settings.max_audio_seconds
        async with service.models.find(order.model).use(order.options) as model:
            work = model.submit(upload.path, max_duration=limit, **order.options)
            transcript = await self.result(work, request, upload)
        service.audio_seconds.labels("upload").inc(transcript.duration)
        transcript.warnings[:0] = fields.warn_of_the_rest()
        files = await asyncio.to_thread(bodies.files, transcript, (order.output,))
        name = quote(PurePosixPath(upload.name).name[:100], safe="", errors="replace")
        headers = bodies.warning_headers(transcript.warnings) | {
            "Asr-Engine": "whisper-gpu",
            "Content-Disposition": f'attachment; filename="{name}.{order.output}"',
        }
        return Response(files[order.output], headers=headers, media_type=MEDIA_TYPES[order.output])


class LanguageRoute(_WebserviceRoute):
    """Detects the language of an upload, from its first windows of speech."""

    def read(self, fields: Fields, settings: Settings) -> Order:
        return Order(_read_model(fields), {"max_duration": settings.max_audio_seconds})

    async def answer(self, request: Request, upload: Upload, send: Send) -> Response:
        fields = _fields_of(request, upload)
        order = self.read(fields, self.service.settings)
        try:
            async with self.service.models.find(order.model).use(order.options) as model:
                work = model.submit_detection(upload.path, **order.options)
                code, confidence = next(iter((await self.result(work, request, upload)).items()))
            name = LANGUAGES[code].lower()
        except NoSpeechError:
            code, name, confidence = "und", "unknown", 0.0  # ISO 639's code, which Bazarr knows
        body = {"detected_language": name, "language_code": code, "confidence": confidence}
        return bodies.json_response(body, headers=bodies.warning_headers(fields.warn_of_the_rest()))


def _fields_of(request: Request, upload: Upload) -> Fields:
    query = [pair for pair in request.query_params.multi_items() if pair[0] != "encode"]
    return Fields(query + upload.fields)
