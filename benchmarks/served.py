"""A real server in a process of its own, and a client for it."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import psutil

from whisper_gpu.server.settings import KEY_VARIABLE

_BOUNDARY = os.urandom(16).hex()
_TIMEOUT = 3600  # seconds


def show(name: str, value: object) -> None:
    print(f"{name}: {value}", flush=True)


class Served:
    """It loads its model in the background, until `port` is first asked for."""

    def __init__(self, command: list[str], source: Path | None = None) -> None:
        """`source` is the folder of another version of the project, whose server is then run."""
        environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        if source:
            folders = [str(source.absolute() / part) for part in ("", "cli", "kernels")]
            environment["PYTHONPATH"] = os.pathsep.join([*folders, *sys.path[1:]])
        self.n_unloads = 0  # that have ended
        self.process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()  # a gentler end would finish the uploads that are left
        self.process.wait()

    @cached_property
    def port(self) -> int:
        for line in self.process.stderr:
            print(line, end="", file=sys.stderr)
            if listening := re.match(r"listening on .*:(\d+)", line):
                threading.Thread(target=self._follow_log).start()
                return int(listening[1])
        raise SystemExit("the server did not start")

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=_TIMEOUT)

    def get(self, path: str) -> str:
        with closing(self.connect()) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metrics(self) -> dict[str, float]:
        found = re.findall(r"^(\w\S*) (\S+)$", self.get("/metrics"), re.M)
        return {name: float(value) for name, value in found}

    def transcribe(self, recording: Path) -> str | None:
        with closing(self.connect()) as connection:
            return transcribe(connection, recording)

    def _follow_log(self) -> None:
        for line in self.process.stderr:
            print(line, end="", file=sys.stderr)
            self.n_unloads += line.startswith("unloaded ")


def transcribe(connection: http.client.HTTPConnection, recording: Path) -> str | None:
    """The text, or None if the request failed."""
    headers = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
    try:
        connection.request("POST", "/v1/audio/transcriptions", _form(recording), headers)
        return json.load(connection.getresponse()).get("text")
    except (OSError, http.client.HTTPException, ValueError):
        connection.close()
        return None


@cache
def _form(recording: Path) -> bytes:
    part = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
    head = f'{part}"model"\r\n\r\nwhisper-1\r\n{part}"file"; filename="{recording.name}"\r\n\r\n'
    return head.encode() + recording.read_bytes() + f"\r\n--{_BOUNDARY}--\r\n".encode()
