"""What `whisper-gpu listen` hears: a microphone, or PCM on standard input."""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from whisper_gpu.errors import AudioError, OptionError, WhisperError

if TYPE_CHECKING:
    from whisper_gpu import LiveStream

GLANCE = 0.02  # seconds between two looks at the live stream
_MOST_BACKLOG = 60.0  # seconds read ahead, when a pipe is faster than the model
_READ_BYTES = 1 << 16


def choose_source(given: dict[str, Any], audio: dict[str, Any]) -> "Microphone | Pipe":
    """Puts a microphone's own rate among the `audio` settings."""
    if given.get("stdin"):
        if "microphone" in given:
            raise OptionError("--microphone and standard input are two sources: give one")
        if sys.stdin.isatty():
            raise OptionError("standard input is a terminal: pipe PCM in, or drop the -")
        return Pipe()
    is_piped = not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)  # a terminal, or /dev/null
    if is_piped and given.keys().isdisjoint({"stdin", "microphone"}):
        return Pipe()
    microphone = Microphone(
        given.get("microphone"), audio.get("sample_rate"), audio.get("channels", 1)
    )
    audio["sample_rate"] = microphone.sample_rate
    return microphone


class Pipe:
    name = "standard input"
    warnings = ()

    @contextmanager
    def feeding(self, live: "LiveStream", done: threading.Event) -> Iterator[None]:
        errors: list[Exception] = []

        def pump() -> None:
            try:
                # Not through sys.stdin, whose lock a blocked read would hold while Python exits.
                while (data := os.read(sys.stdin.fileno(), _READ_BYTES)) and not done.is_set():
                    live.feed(data)
                    while live.backlog > _MOST_BACKLOG and not done.is_set():
                        time.sleep(GLANCE)
            except Exception as error:
                errors.append(error)
            done.set()

        threading.Thread(target=pump, daemon=True).start()
        yield
        if errors:
            raise errors[0]


class Microphone:
    def __init__(self, device: int | str | None, sample_rate: int | None, channels: int) -> None:
        try:
            import sounddevice
        except ImportError:
            raise AudioError(
                "the microphone needs sounddevice: pip install 'whisper-gpu[live]'"
            ) from None
        except OSError:
            raise AudioError(
                "the microphone needs the PortAudio library: install it, as with "
                "`apt install libportaudio2`, or pipe PCM in"
            ) from None
        self._library = sounddevice
        self.warnings: set[str] = set()
        if not any(each["max_input_channels"] for each in sounddevice.query_devices()):
            raise AudioError("there is no microphone: connect one, or pipe PCM in")
        with self._explained():
            facts = sounddevice.query_devices(device, "input")
            self.name = facts["name"]
            self.sample_rate = sample_rate or round(facts["default_samplerate"])
            self._settings = {"device": device, "samplerate": self.sample_rate}
            self._settings |= {"channels": channels, "dtype": "int16"}
            sounddevice.check_input_settings(**self._settings)

    @contextmanager
    def feeding(self, live: "LiveStream", done: threading.Event) -> Iterator[None]:
        def take(data: Any, n_frames: int, clock: object, status: Any) -> None:
            if status.input_overflow:
                self.warnings.add("the machine was too busy to record, so some sound is missing")
            with suppress(WhisperError):  # `poll` raises it too, in the main thread
                live.feed(bytes(data))

        with self._explained():
            stream = self._library.RawInputStream(
                **self._settings, callback=take, finished_callback=done.set
            )
            stream.start()
        try:
            yield
            if not stream.active:
                self.warnings.add("the microphone stopped by itself: was it unplugged?")
        finally:
            stream.stop()
            stream.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, self._library.PortAudioError) as error:
            raise AudioError(
                f"cannot open the microphone: {error}; choose one from `python -m sounddevice` "
                "with --microphone"
            ) from error
