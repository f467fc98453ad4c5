"""A model for which a recording's text is its transcript, so that tests of files take no time.

Run as a program, this is the command with that model. Some words in a recording are orders.
"""

import os
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from whisper_gpu import AudioError, ModelError, Segment, Transcript
from whisper_gpu.files.records import RECORDS
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main


class StandIn:
    def __init__(self):
        self.heard = []
        self._is_stuck = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._is_stuck:  # as a real model waits for the batch under way
            threading.Event().wait()

    def transcribe_many(self, sources, *, on_segment, language=None, **options):
        for source in sources:
            source = os.fspath(source) if isinstance(source, os.PathLike) else source
            self.heard.append(source)
            text = (
                Path(source).read_bytes() if isinstance(source, str) else source.read()
            ).decode()
            self._obey(text)
            if text == "bad":
                yield SimpleNamespace(source=source, result=None, error=AudioError("not audio"))
                continue
            segments = [Segment(start=0, end=1, text=text)] if text else []
            result = Transcript(
                text=text,
                segments=segments,
                language=language or {"": None, "hallo": "de"}.get(text, "en"),
                model="tiny",
                warnings=["2 s were lost"] if text == "damaged" else [],
                notes=["track 1 was used"] if text == "tracks" else [],
            )
            for segment in segments if on_segment else ():
                on_segment(source, segment)
            yield SimpleNamespace(source=source, result=result, error=None)

    def _obey(self, text):
        if text == "break the model":
            raise ModelError("the model broke")
        if text == "have a bug":
            raise KeyError("bug")
        if text == "get stuck":
            self._is_stuck = True
            print("stuck", flush=True)
            threading.Event().wait()
        if text == "sleep through a signal":  # one that another thread takes wakes nobody
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            threading.Event().wait()
        if text == "die while writing":
            os.replace = Path.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
        os.utime(name, (1e9, 1e9))  # file times are coarse, and outputs must be newer


def texts(folder="out"):
    """Every file but the records."""
    files = (p for p in Path(folder).rglob("*") if p.is_file() and p.parent.name != RECORDS)
    return {str(path.relative_to(folder)): path.read_bytes().decode().strip() for path in files}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    model_flags.load = lambda *_, **__: StandIn()
    sys.exit(main())
