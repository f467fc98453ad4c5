"""Who may use a server, and how much."""

import re
from dataclasses import dataclass, field

from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options

KEY_VARIABLE = "WHISPER_GPU_API_KEY"


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000  # 0 takes a free one
    api_key: str | None = field(default=None, repr=False)
    allow_no_key: bool = False  # on an address that other machines can reach
    allow_origins: tuple[str, ...] = ()

    max_upload_mb: float = 1000  # of 10**6 bytes
    max_audio_seconds: float = 4 * 3600
    max_queue: int = 256  # requests being uploaded, waiting or worked on
    max_streams: int = 64  # live ones
    idle_timeout: float = 60  # seconds in which a client must send, or take, something

    models: tuple[str, ...] = ()  # beside the default one; each is loaded when it is asked for
    unload_after: float | None = None  # seconds for which a model has had no request
    access_log: bool = False

    language: str | None = None  # for requests that name none
    beam_size: int = Options.beam_size

    def __post_init__(self) -> None:
        Options.parse(language=self.language, beam_size=self.beam_size)
        if not 0 <= self.port < 2**16:
            raise OptionError(f"port cannot be {self.port}: give 1 to 65535, or 0 for a free one")
        limits = "max_upload_mb", "max_audio_seconds", "max_queue", "max_streams", "idle_timeout"
        for name in (*limits, "unload_after"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < 1e9:
                raise OptionError(f"{name} cannot be {getattr(self, name):g}: give more than 0")
        # An empty key is most often an unset shell variable, and must not leave the server open.
        if self.api_key is not None and not re.fullmatch("[!-~]+", self.api_key):
            raise OptionError(
                "the API key is empty, or has a space or a character outside ASCII: "
                f"check --api_key and {KEY_VARIABLE}"
            )
        object.__setattr__(self, "allow_origins", tuple(map(_origin, self.allow_origins)))


def _origin(text: str) -> str:
    """As a browser writes it: in lower case, with no slash at the end and no default port."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?", origin, re.A):
        raise OptionError(
            f"allow_origins cannot hold {text!r}: give a scheme, a host and any port, "
            "as in https://app.example.com"
        )
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)
