"""A multipart form, read as it arrives: the audio to a temporary file, the fields to memory.

Starlette's forms keep a file that has no name, which the decoder's threads could not each open.
"""

import asyncio
import os
import tempfile
from contextlib import suppress
from typing import BinaryIO, Self

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings

_MAX_FORM_BYTES = 2**16  # of everything but the audio


class Upload:
    """Leaving `with` removes the file."""

    def __init__(self, settings: Settings) -> None:
        self.fields: list[tuple[str, str]] = []
        self.path = ""
        self.name = "the audio"  # the client's name for it, which is only ever put in messages
        self._settings, self._max_bytes = settings, round(settings.max_upload_mb * 1e6)
        self._n_audio_bytes = self._n_bytes = 0
        self._is_whole = False
        # Of the part being read.
        self._header, self._field, self._value = bytearray(), "", bytearray()
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._file:
            with suppress(OSError):  # a full disk refuses the last bytes too
                self._file.close()
        if self.path:
            os.unlink(self.path)

    async def read(self, request: Request) -> None:
        kind, parameters = parse_options_header(request.headers.get("content-type"))
        if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
            raise _bad_form("the body must be multipart/form-data, with the audio as its file")
        self._check_size(int(request.headers.get("content-length", 0)) - _MAX_FORM_BYTES)
        try:
            await self._parse(request, parameters[b"boundary"])
        except FormParserError as error:
            raise _bad_form(f"the form is not valid multipart/form-data ({error})") from error
        except TimeoutError:
            message = f"the upload stood still for {self._settings.idle_timeout:g} s: send it again"
            raise Refusal(408, "timeout", message) from None
        except OSError as error:
            message = f"the server cannot store the upload ({error.strerror}): try again later"
            raise Refusal(507, "no_storage", message) from error
        if not self._is_whole:
            raise _bad_form("the form ends before its last boundary: send it again")
        if not self.path:
            raise Refusal(400, "missing_file", "there is no audio: upload it as file", "file")

    async def _parse(self, request: Request, boundary: bytes) -> None:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_value,
                "on_header_end": self._end_header,
                "on_part_data": self._add_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )
        loop, patience = asyncio.get_running_loop(), self._settings.idle_timeout
        async with asyncio.timeout(patience) as deadline:
            async for chunk in request.stream():
                deadline.reschedule(loop.time() + patience)
                parser.write(chunk)
                self._n_bytes += len(chunk)
                if self._n_bytes - self._n_audio_bytes > _MAX_FORM_BYTES:
                    message = "the fields other than file take more than 64 kB: shorten them"
                    raise Refusal(413, "form_too_large", message)

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._max_bytes:
            limit = self._settings.max_upload_mb
            message = f"the file is over the limit of {limit:g} MB: compress it or split it"
            raise Refusal(413, "file_too_large", message, "file")

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, parameters = parse_options_header(bytes(self._value))
            self._field = parameters.get(b"name", b"").decode(errors="replace")
            if self._field == "file":
                self._open(parameters.get(b"filename"))
        self._header.clear()
        self._value.clear()

    def _open(self, name: bytes | None) -> None:
        if name is None:
            message = "file must be an upload, not a path or an address: with curl, write file=@"
            raise Refusal(400, "missing_file", message, "file")
        if self.path:
            raise _bad_form("the form has two files: send a request for each")
        self.name = name.decode(errors="replace") or self.name
        descriptor, self.path = tempfile.mkstemp(prefix="whisper-gpu-upload-")
        self._file = os.fdopen(descriptor, "wb")

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._n_audio_bytes += end - start
            self._check_size(self._n_audio_bytes)
            self._file.write(memoryview(data)[start:end])
        else:
            self._add_to_value(data, start, end)

    def _end_part(self) -> None:
        if self._file:
            self._file.close()
        else:
            try:
                self.fields.append((self._field, self._value.decode()))
            except UnicodeDecodeError:
                message = f"{self._field} is not UTF-8 text: only file may hold other bytes"
                raise Refusal(400, "invalid_value", message, self._field) from None
        self._field, self._file = "", None
        self._value.clear()

    def _end(self) -> None:
        self._is_whole = True


def _bad_form(message: str) -> Refusal:
    return Refusal(400, "invalid_form", message)
