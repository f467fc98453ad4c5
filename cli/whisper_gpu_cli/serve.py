"""`whisper-gpu serve`: OpenAI's audio API, live captions and a page."""

import argparse
import os
from dataclasses import fields
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from whisper_gpu.errors import WhisperError
from whisper_gpu.model.checkpoints.hub import source_of
from whisper_gpu.server.address import bind
from whisper_gpu.server.settings import KEY_VARIABLE, Settings
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.download import original_name
from whisper_gpu_cli.parsing import Parser, Section, number, whole

if TYPE_CHECKING:
    from whisper_gpu.api import Model

_DEVICE_FAILED = 1  # an exit status
_EXTRA = ("fastapi", "prometheus_client", "python_multipart", "uvicorn", "websockets")


def build_parser() -> Parser:
    parser = Parser(
        "whisper-gpu serve",
        description="Serve OpenAI's audio API, live captions over a WebSocket, and a page.",
    )
    model_flags.add_flags(parser)

    def add(flags: Section, name: str, read: Any, metavar: str, about: str) -> None:
        flags.add(f"--{name}", read, metavar, f"{about} (default: {getattr(Settings, name)})")

    models = Section(parser, "more models")
    models.add(
        "--models",
        lambda text: [name.strip() for name in text.split(",") if name.strip()],
        "LIST",
        "others that a request may name, as in base,large-v3; each loads when it is first named",
        action="extend",
    )
    about = "give back the memory of a model that has been idle this long (default: never)"
    models.add("--unload_after", number, "SECONDS", about)

    access = Section(parser, "access")
    add(access, "host", str, "HOST", "the address to listen on; 0.0.0.0 is all of them")
    add(access, "port", whole, "PORT", "0 takes a free one")
    access.add("--api_key", str, "KEY", f"what clients must send (default: ${KEY_VARIABLE})")
    access.switch("--allow_no_key", "listen beyond this machine without a key")
    access.add(
        "--allow_origins",
        lambda text: text.replace(",", " ").split(),
        "LIST",
        "other sites whose pages may call the server, as in https://app.example.com",
        action="extend",
    )
    access.switch("--access_log", "write a line of JSON to stderr for each request")

    limits = Section(parser, "limits")
    add(limits, "max_upload_mb", number, "MB", "the largest file")
    add(limits, "max_audio_seconds", number, "SECONDS", "the longest recording or live stream")
    add(limits, "max_queue", whole, "N", "requests at once, waiting ones included")
    add(limits, "max_streams", whole, "N", "live streams at once")
    add(limits, "idle_timeout", number, "SECONDS", "how long a client may stand still")

    search = Section(parser, "transcription")
    search.add("--language", str, "LANGUAGE", "for requests that name none (default: detect it)")
    add(search, "beam_size", whole, "N", "beams; 1 is greedy")
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    given = {"api_key": os.environ.get(KEY_VARIABLE), **vars(arguments)}
    settings = Settings(**{f.name: given[f.name] for f in fields(Settings) if f.name in given})
    if not all(map(find_spec, _EXTRA)):
        raise WhisperError("serve needs more packages: pip install 'whisper-gpu[server]'")
    for name in settings.models:
        source_of(name)  # a misspelling should not wait for the first request that needs it

    def load(name: str | None) -> "Model":
        name = name and original_name(name)
        model = model_flags.load(argparse.Namespace(**vars(arguments) | {"model": name}), console)
        # Without a stated size, a full batch could take the whole of a card that others share.
        if model.device.type == "cuda" and (arguments.batch_size or arguments.max_memory):
            model.warm_up()
        return model

    with bind(settings) as socket, load(arguments.model) as model:
        from whisper_gpu.server.running import Server

        server = Server(model, settings, load)
        server.run([socket])
        # An ordinary exit would wait for a download under way, or for a device that hangs.
        if failure := server.service.health.failure:
            console.error(failure)
            os._exit(_DEVICE_FAILED)
        if server.force_exit:
            os._exit(0)
    return 0
