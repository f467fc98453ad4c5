"""`whisper-gpu listen`: captions of the microphone, or of PCM on standard input."""

import argparse
import os
import shutil
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from whisper_gpu import formats
from whisper_gpu.errors import AudioError, OptionError, WhisperError
from whisper_gpu.files import STDIN, Inputs, NamePattern
from whisper_gpu.formats.terminal import segment_line
from whisper_gpu.formats.text import one_line, width
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu_cli import model_flags, option_flags, outputs
from whisper_gpu_cli.console import SOME_FILES_FAILED, Console
from whisper_gpu_cli.parsing import Parser, Section, number, whole

if TYPE_CHECKING:
    from whisper_gpu import LiveStream, LiveUpdate

_GLANCE = 0.02  # seconds between two looks for an update
_MOST_BACKLOG = 60.0  # seconds read ahead, when a pipe is faster than the model
_READ_BYTES = 1 << 16
_FINISHING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_EPILOG = """\
Ctrl-C ends the captions and writes the files. Options that have no meaning for live audio are
refused.

examples:
  whisper-gpu listen --language en
  ffmpeg -re -i talk.mp3 -f s16le -ar 16000 -ac 1 - | whisper-gpu listen -f srt"""


class _Parser(Parser):
    def read(self, words: Sequence[str]) -> argparse.Namespace:
        return super().read(["--stdin" if word == STDIN else word for word in words])


def build_parser() -> Parser:
    about = "Caption the microphone, or 16-bit PCM that is piped in."
    parser = _Parser("whisper-gpu listen", description=about, epilog=_EPILOG)
    live = Section(parser, "live audio")
    about = "a number or part of a name, from `python -m sounddevice` (default: the system's)"
    live.add("--microphone", lambda text: int(text) if text.isdecimal() else text, "DEVICE", about)
    live.switch("--stdin", "read standard input, as - does (default: if something is piped in)")
    live.add("--sample_rate", whole, "HZ", "(default: the microphone's, or 16000)")
    live.add("--channels", whole, "N", "they are mixed (default: 1)")
    live.add("--interval", number, "SECONDS", "between updates (default: 0.25)")
    model_flags.add_flags(parser)
    output = outputs.add_flags(parser, formats.FORMATS, default="all")
    about = "files' name, which may hold {language} and {task} (default: listen-DATE-TIME)"
    output.add("--output_name", str, "NAME", about, default=time.strftime("listen-%Y%m%d-%H%M%S"))
    option_flags.add_flags(parser)
    return parser


def run(arguments: argparse.Namespace, console: Console) -> int:
    given, keywords = vars(arguments), option_flags.transcribe_options(arguments)
    model_flags.check(arguments)
    audio = {key: given[key] for key in given.keys() & {"sample_rate", "channels", "interval"}}
    source = _choose_source(given, audio)
    from whisper_gpu.transcription.live import live_options  # takes seconds, with torch

    options = live_options(**keywords)
    pattern = NamePattern(arguments.output_name, options, arguments.model or "")
    files = outputs.Outputs(arguments, console, Inputs.as_given([STDIN]), pattern)

    screen = _Screen(console)
    with (
        model_flags.load(arguments, console, options.task) as model,
        model.live(**audio, **keywords) as live,
    ):
        try:
            _caption(source, live, screen, console)
            transcript = live.result()
        except BaseException:  # what was said cannot be had again
            if screen.segments:
                files.write(STDIN, screen.transcript())
            raise
    if not transcript.duration:  # empty files would replace an earlier run's
        raise AudioError(f"no audio came from {source.name}: check what feeds it")
    transcript.warnings += source.warnings
    for warning in transcript.warnings:
        console.warn(warning)
    if not transcript.segments:
        console.note("no speech found")
    if not files.write(STDIN, transcript):
        return SOME_FILES_FAILED
    console.note(f"wrote {files.folder / pattern.name(STDIN, 'stdin', transcript.language)}.*")
    return console.summarise(1)


def _choose_source(given: dict[str, Any], audio: dict[str, Any]) -> "_Microphone | _Pipe":
    """Puts a microphone's own rate among the `audio` settings."""
    if given.get("stdin"):
        if "microphone" in given:
            raise OptionError("--microphone and standard input are two sources: give one")
        if sys.stdin.isatty():
            raise OptionError("standard input is a terminal: pipe PCM in, or drop the -")
        return _Pipe()
    is_piped = not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)  # a terminal, or /dev/null
    if is_piped and given.keys().isdisjoint({"stdin", "microphone"}):
        return _Pipe()
    microphone = _Microphone(
        given.get("microphone"), audio.get("sample_rate"), audio.get("channels", 1)
    )
    audio["sample_rate"] = microphone.sample_rate
    return microphone


def _caption(
    source: "_Microphone | _Pipe", live: "LiveStream", screen: "_Screen", console: Console
) -> None:
    done = threading.Event()
    try:
        with _finishing_on_signals(done), source.feeding(live, done):
            console.note(f"listening to {source.name}; Ctrl-C ends it")
            while not done.is_set():
                time.sleep(_GLANCE)  # waiting on the event would hold a lock that a handler needs
                if update := live.poll():
                    screen.show(update)
        live.end()
        for update in live:
            screen.show(update)
    finally:
        screen.clear()


@contextmanager
def _finishing_on_signals(done: threading.Event) -> Iterator[None]:
    """Once this is left, a second Ctrl-C interrupts as usual."""
    heeded = [each for each in _FINISHING_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda *_: done.set()) for each in heeded}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


class _Pipe:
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
                        time.sleep(_GLANCE)
            except Exception as error:
                errors.append(error)
            done.set()

        threading.Thread(target=pump, daemon=True).start()
        yield
        if errors:
            raise errors[0]


class _Microphone:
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


class _Screen:
    """Prints whole segments and, on a terminal, keeps the words after them on a line below."""

    def __init__(self, console: Console) -> None:
        self.segments: list[Segment] = []
        self._console = console
        self._open = ""  # final text that no segment holds yet
        self._language: str | None = None

    def show(self, update: "LiveUpdate") -> None:
        self.clear()
        self._language = update.language
        self._open += "".join(word.word for word in update.final)
        for segment in update.segments:
            self.segments.append(segment)
            self._open = self._open.removeprefix(segment.text)
            self._console.text(segment_line(segment))
        final = one_line(self._open)
        line = one_line(self._open + "".join(word.word for word in update.provisional))
        room = shutil.get_terminal_size().columns - 1
        first = next(i for i in range(len(line) + 1) if width(line[i:]) <= room)
        self._draw(f"{final[first:]}\033[2m{line[max(first, len(final)) :]}\033[0m")

    def clear(self) -> None:
        self._draw("\r\033[K")

    def transcript(self) -> Transcript:
        """Of the segments so far."""
        return Transcript(
            text="".join(segment.text for segment in self.segments),
            segments=self.segments,
            language=self._language,
            duration=self.segments[-1].end,
            warnings=["the captions were cut short"],
        )

    def _draw(self, text: str) -> None:
        with suppress(OSError):  # the terminal has gone, but the files are still wanted
            if sys.stderr.isatty():
                print(text, end="", file=sys.stderr, flush=True)
