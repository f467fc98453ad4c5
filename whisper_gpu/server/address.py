"""The server's socket, bound before a model is loaded so that a bad address fails at once."""

import ipaddress
import os
import socket

from whisper_gpu.errors import OptionError
from whisper_gpu.server.settings import KEY_VARIABLE, Settings


def bind(settings: Settings) -> socket.socket:
    """It does not listen yet, so connections are refused until the server is ready."""
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise OptionError(
            f"unknown host {settings.host!r}: give an address of this machine, or 0.0.0.0 for all"
        ) from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0])  # IPv4 first
    if not (is_loopback(str(address[0])) or settings.api_key or settings.allow_no_key):
        raise OptionError(
            f"other machines can reach {settings.host}: give --api_key or set {KEY_VARIABLE}, "
            "or let anyone in with --allow_no_key"
        )
    # asyncio turns Nagle's algorithm off only on a socket that names its protocol.
    bound = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # on Windows the option would let two servers share a port
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except OSError as error:
        bound.close()
        raise OptionError(
            f"cannot listen on {settings.host}, port {settings.port} ({error.strerror}): "
            "choose another --host or --port"
        ) from error
    return bound


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def url_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
