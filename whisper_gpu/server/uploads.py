"""An upload, read by Starlette's form parser within the server's limits."""

import asyncio
import math
import os
import tempfile
import wave
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import BinaryIO, Self

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.errors import AudioError, TooLongError
from whisper_gpu.server.references import REFERENCES_FIELD
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings

_MAX_FORM_BYTES = 2**16  # of everything but the audio
# Samples of voices count as audio too, but they are held in memory. Four of 10 s, in stereo at
# 48 kHz, take 10 MB as base64.
_MAX_REFERENCE_BYTES = 16_000_000
_MAX_WAV_MB = 4000  # its header counts bytes in 32 bits


class _Audio(UploadFile):
    """Written without a thread, which would wait for the interpreter's lock at every chunk."""

    async def write(self, data: bytes) -> None:
        self.file.write(data)

    async def seek(self, offset: int) -> None:
        self.finish()  # the parser seeks once the file is whole, and the decoder opens it next

    def finish(self) -> None:
        self.file.flush()


class _Pcm(_Audio):
    """Samples with no header, which are stored as a WAV file: 16 bits, 16 kHz and mono."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._wav = wave.open(file, "wb")  # noqa: SIM115
        self._wav.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))

    async def write(self, data: bytes) -> None:
        self._wav.writeframesraw(data)

    def finish(self) -> None:
        """Put the length in the header."""
        self._wav.close()


class Upload(MultiPartParser):
    """The audio goes to a temporary file, which leaving `with` removes.

    By itself, Starlette's parser limits neither a file's size nor a pause, takes a form that is
    cut short, reads bytes that are not UTF-8 as Latin-1, and keeps a file that has no name.
    """

    def __init__(
        self,
        request: Request,
        settings: Settings,
        file_field: str = "file",
        *,
        is_pcm: bool = False,
    ) -> None:
        super().__init__(
            request.headers,
            self._chunks(request),
            max_fields=math.inf,
            max_part_size=_MAX_REFERENCE_BYTES,
        )
        self.fields: list[tuple[str, str]] = []
        self.path = ""  # each of the decoder's threads opens it
        self.name = "the audio"  # the client's name for it, which is only ever put in messages
        self._settings, self._n_audio_bytes, self._is_whole = settings, 0, False
        self._n_reference_bytes = 0
        self._file_field, self._is_pcm = file_field, is_pcm
        self._audio: _Audio | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._audio:
            # A full disk refuses the last bytes too.
            with suppress(OSError), self._audio.file:
                self._audio.finish()
            os.unlink(self.path)

    async def read(self) -> None:
        if not self.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise _bad_form("the body must be multipart/form-data, with the audio as its file")
        self._check_size(int(self.headers.get("content-length", 0)) - _MAX_FORM_BYTES)
        try:
            form = await self.parse()
        except MultiPartException as error:
            cause = error.__cause__ or error.message
            raise _bad_form(f"the form is not valid multipart/form-data ({cause})") from error
        except TimeoutError:
            message = f"the upload stood still for {self._settings.idle_timeout:g} s: send it again"
            raise Refusal(408, "timeout", message) from None
        except OSError as error:
            message = f"the server cannot store the upload ({error.strerror}): try again later"
            raise Refusal(507, "no_storage", message) from error
        if not self._is_whole:
            raise _bad_form("the form ends before its last boundary: send it again")
        if not self.path:
            message = f"there is no audio: upload it as {self._file_field}"
            raise Refusal(400, "missing_file", message, self._file_field)
        if self._is_pcm and not self._n_audio_bytes:  # with its header, it would pass for silence
            message = f"cannot read {self.name}: it is empty; record or copy it again"
            raise Refusal(400, "invalid_audio", message, self._file_field)
        self.fields = [(name, text) for name, text in form.multi_items() if isinstance(text, str)]

    def refusal_for(self, error: AudioError) -> Refusal:
        """In the client's terms: its name for the file, and the server's limit."""
        if isinstance(error, TooLongError):
            limit = self._settings.max_audio_seconds
            message = f"{self.name} is longer than the limit of {limit:g} s: split it"
            return Refusal(400, "audio_too_long", message, self._file_field)
        message = str(error).replace(self.path, self.name)
        return Refusal(400, "invalid_audio", message, self._file_field)

    async def _chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        body, n_bytes = request.stream(), 0
        while True:
            async with asyncio.timeout(self._settings.idle_timeout):
                if not (chunk := await anext(body)):
                    return
            yield chunk
            n_bytes += len(chunk)
            if n_bytes - self._n_audio_bytes > _MAX_FORM_BYTES:
                message = "the fields beside the audio take more than 64 kB: shorten them"
                raise Refusal(413, "form_too_large", message)

    def _check_size(self, n_bytes: int) -> None:
        limit = min(self._settings.max_upload_mb, _MAX_WAV_MB if self._is_pcm else math.inf)
        if n_bytes > round(limit * 1e6):
            message = f"the file is over the limit of {limit:g} MB: compress it or split it"
            raise Refusal(413, "file_too_large", message, self._file_field)

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        part = self._current_part
        given, part.file = part.file, None  # some clients give every field a file name
        if given:
            given.file.close()
        if (field := part.field_name) != self._file_field:
            return
        if not given:
            remedy = f"with curl, write {field}=@"
            message = f"{field} must be an upload, not a path or an address: {remedy}"
            raise Refusal(400, "missing_file", message, field)
        if self._audio:
            raise _bad_form("the form has two files: send a request for each")
        descriptor, self.path = tempfile.mkstemp(prefix="whisper-gpu-upload-")
        self.name = given.filename or self.name
        part.file = self._audio = (_Pcm if self._is_pcm else _Audio)(os.fdopen(descriptor, "wb"))

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if is_reference := self._current_part.field_name.removesuffix("[]") == REFERENCES_FIELD:
            self._n_reference_bytes += end - start
            if self._n_reference_bytes > _MAX_REFERENCE_BYTES:
                message = f"{REFERENCES_FIELD} take more than 16 MB: give 5 to 30 s of each person"
                raise Refusal(413, "form_too_large", message, REFERENCES_FIELD)
        if self._current_part.file or is_reference:
            self._n_audio_bytes += end - start
            self._check_size(self._n_audio_bytes)
        super().on_part_data(data, start, end)

    def on_part_end(self) -> None:
        name = self._current_part.field_name
        try:
            self._current_part.data.decode()
        except UnicodeDecodeError:
            message = f"{name} is not UTF-8 text: only {self._file_field} may hold other bytes"
            raise Refusal(400, "invalid_value", message, name) from None
        super().on_part_end()

    def on_end(self) -> None:
        self._is_whole = True


def _bad_form(message: str) -> Refusal:
    return Refusal(400, "invalid_form", message)
