"""Errors in the shape of OpenAI's."""

import logging
import re
from typing import Any

from starlette.responses import Response

from whisper_gpu.arguments import declared
from whisper_gpu.errors import AudioError, OptionError
from whisper_gpu.options import Options, VadOptions
from whisper_gpu.server.bodies import json_response
from whisper_gpu.server.references import REFERENCES_FIELD

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

# The library's errors name its options, which a client knows as these fields. An option that is
# one plain word under both names is left out, since a message may use that word in passing.
_FIELDS = {
    name: option.server.removesuffix("[]")
    for name, option in (declared(Options) | declared(VadOptions)).items()
    if option.server and (option.server != name or "_" in name)
} | {"known_speakers": REFERENCES_FIELD}
_OPTION = re.compile(rf"\b({'|'.join(_FIELDS)})\b")


class Refusal(Exception):  # noqa: N818
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = "rate_limit_error" if self.status == 429 else kind
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def response(self) -> Response:
        return json_response(self.body(), self.status, _HEADERS.get(self.status))


def refusal_for(error: Exception) -> Refusal:
    """What a client is told. The cause of a fault that is not the client's goes only to the log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, AudioError):
        return Refusal(400, "invalid_audio", str(error))
    if isinstance(error, OptionError):
        named = _OPTION.search(str(error))
        message = _OPTION.sub(lambda option: _FIELDS[option[0]], str(error))
        return Refusal(400, "invalid_value", message, _FIELDS[named[0]] if named else None)
    logging.getLogger("uvicorn.error").error("a request failed", exc_info=error)
    return Refusal(500, "internal_error", "the server failed: its log has the cause")
