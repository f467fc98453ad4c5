"""`whisper-gpu listen`: captions of the microphone, or of PCM on standard input."""

import argparse
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from whisper_gpu import formats
from whisper_gpu.errors import AudioError
from whisper_gpu.files import STDIN, Inputs, NamePattern, Recipe
from whisper_gpu_cli import model_flags, option_flags, outputs
from whisper_gpu_cli.console import SOME_FILES_FAILED, Console
from whisper_gpu_cli.live_sources import GLANCE, Microphone, Pipe, choose_source
from whisper_gpu_cli.live_text import LiveText
from whisper_gpu_cli.parsing import Parser, Section, number, whole

if TYPE_CHECKING:
    from whisper_gpu import LiveStream

_OUTPUT_FLAGS = ("-o", "--output_dir", "--output-dir")
_FINISHING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_EPILOG = """\
The files are written as text becomes final, and Ctrl-C ends the captions. Options that have no
meaning for live audio are refused.

examples:
  whisper-gpu listen --language en
  ffmpeg -re -i talk.mp3 -f s16le -ar 16000 -ac 1 - | whisper-gpu listen -f srt"""


class _Parser(Parser):
    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """A lone hyphen is standard input, unless it is the value of -o."""
        return super().read(
            [
                "--stdin" if word == STDIN and before not in _OUTPUT_FLAGS else word
                for before, word in zip(["", *words], words, strict=False)
            ]
        )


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
    source = choose_source(given, audio)
    from whisper_gpu.transcription.live import live_options  # takes seconds, with torch

    options = live_options(**keywords)
    pattern = NamePattern(arguments.output_name, options, arguments.model or "")
    files = outputs.Outputs(arguments, console, Inputs.as_given([STDIN]), pattern)
    recipe = Recipe.of(arguments.model, arguments.compute_type, options, files.plan.layout)

    done = threading.Event()
    with (
        model_flags.load(arguments, console, options.task) as model,
        model.live(**audio, **keywords) as live,
        _finishing_on_signals(done),
    ):
        text = LiveText(files, recipe, model.name, console)
        try:
            _caption(source, live, done, text, console)
            transcript = live.result()
        except BaseException:  # what was said cannot be had again
            text.save_so_far()
            raise
        if not transcript.duration:  # empty files would replace an earlier run's
            raise AudioError(f"no audio came from {source.name}: check what feeds it")
        transcript.warnings += source.warnings
        for warning in transcript.warnings:
            console.warn(warning)
        if not transcript.segments:
            console.note("no speech found")
        return console.summarise(1) if text.finish(transcript) else SOME_FILES_FAILED


def _caption(
    source: Microphone | Pipe,
    live: "LiveStream",
    done: threading.Event,
    text: LiveText,
    console: Console,
) -> None:
    try:
        with source.feeding(live, done):
            console.note(f"listening to {source.name}; Ctrl-C ends it")
            while not done.is_set():
                time.sleep(GLANCE)  # waiting on the event would hold a lock that a handler needs
                if update := live.poll():
                    text.show(update)
                text.save_if_due()
        live.end()
        for update in live:
            text.show(update)
            text.save_if_due()
    finally:
        text.clear_line()


@contextmanager
def _finishing_on_signals(done: threading.Event) -> Iterator[None]:
    """The first signal ends the audio, and a second one interrupts.

    SIGHUP does not count, since a closed terminal sends it from the shell and from the system.
    """
    received: list[int] = []

    def finish(number: int, frame: object) -> None:
        received.append(number)
        if received.count(signal.SIGINT) + received.count(signal.SIGTERM) > 1:
            received.clear()
            raise KeyboardInterrupt
        if received == [number]:  # a handler can interrupt another, and `set` takes a lock
            done.set()

    heeded = [each for each in _FINISHING_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, finish) for each in heeded}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
