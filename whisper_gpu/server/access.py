"""The door: host, origin and key are checked before a request's body is read."""

import base64
import hmac
import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from whisper_gpu.server.address import is_loopback
from whisper_gpu.server.refusals import Refusal
from whisper_gpu.server.settings import Settings

# A browser cannot give a WebSocket a header, and a key in the address would end up in logs.
_KEY_PROTOCOL = "bearer."
# No site can own these. The others are what Docker and Podman call a container's host.
_LOCAL_NAMES = (
    "localhost", "host.docker.internal", "gateway.docker.internal", "host.containers.internal",
)  # fmt: skip


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, open_paths: Collection[str]) -> None:
        self._app, self._open_paths = app, open_paths
        self._key, self._origins = settings.api_key, settings.allow_origins
        listed = (_host_name(origin.partition("://")[2]) for origin in self._origins)
        self._names = {*_LOCAL_NAMES, settings.host.lower(), *listed}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            headers = Headers(scope=scope)
            self._check_site(scope, headers)
            if self._key and scope["path"] not in self._open_paths:
                _check_key(self._key, _given_key(scope, headers))
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_site(self, scope: Scope, headers: Headers) -> None:
        """CORS is not enough: any page can post a form or open a WebSocket without asking first."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and not self._allows(origin, host):
            message = f"pages from {origin} have no access: list the origin in --allow_origins"
            raise Refusal(403, "origin_not_allowed", message)
        # A site can point its own name at this machine, and its pages then count as same-origin.
        # A key stops them. Without one, only the name tells them apart.
        is_exposed = not self._key and (origin is not None or is_loopback(scope["server"][0]))
        if is_exposed and not self._knows(_host_name(host)):
            message = (
                f"the server does not answer to the name {host!r}: use its address, give it an "
                f"--api_key, or list http://{host} in --allow_origins"
            )
            raise Refusal(403, "host_not_allowed", message)

    def _allows(self, origin: str, host: str) -> bool:
        is_own = origin in (f"http://{host}", f"https://{host}")
        return is_own or origin in self._origins or "*" in self._origins

    def _knows(self, name: str) -> bool:
        if name in self._names:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _host_name(host: str) -> str:
    """Without the port, or the brackets of an IPv6 address."""
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _given_key(scope: Scope, headers: Headers) -> str:
    for protocol in scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_PROTOCOL):
            return unquote(protocol.removeprefix(_KEY_PROTOCOL))
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return given.strip()
    if scheme.lower() == "basic":  # Bazarr takes only an address, which can hold a password
        with suppress(ValueError):
            return base64.b64decode(given).decode().partition(":")[2]
    return headers.get("api-key", "")  # Azure's


def _check_key(key: str, given: str) -> None:
    if not hmac.compare_digest(given.encode(), key.encode()):
        cause = "the API key is wrong" if given else "the server needs its API key"
        message = f"{cause}: send it as 'Authorization: Bearer KEY'"
        raise Refusal(401, "invalid_api_key", message)
