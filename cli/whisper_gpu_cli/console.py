"""All that the command says: text on stdout; notes, errors and progress on stderr."""

import logging
import os
import sys
import traceback
from contextlib import ExitStack
from typing import Self, TextIO

from whisper_gpu.errors import WhisperError
from whisper_gpu.files import STDIN
from whisper_gpu.formats.terminal import ProgressBar
from whisper_gpu.formats.text import one_line

# Exit statuses.
SOME_FILES_FAILED = 1
COULD_NOT_START = 2
INTERRUPTED = 130


class Console(logging.Handler):
    """While entered, it also shows what the library logs."""

    def __init__(self) -> None:
        super().__init__()
        self.debug = False
        self.is_muted = False
        self.failures = 0  # of files
        self._has_lost_text = False
        self.bar = ProgressBar(enabled=False)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        logger = logging.getLogger("whisper_gpu")
        self._cleanup.callback(logger.setLevel, logger.level)
        self._cleanup.callback(logger.removeHandler, self)
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def emit(self, record: logging.LogRecord) -> None:
        lead = "warning: " if record.levelno >= logging.WARNING else ""
        self.note(lead + record.getMessage())

    def start_bar(self) -> ProgressBar:
        self.bar = ProgressBar(enabled=sys.stderr.isatty())
        return self.bar

    def text(self, line: str) -> None:
        self._check_stdout(self._print(line, sys.stdout))

    def document(self, content: bytes) -> None:
        """Put a file's content on stdout, whatever the locale."""
        try:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        except OSError as error:
            _give_up(sys.stdout)
            self._check_stdout(error)

    def _check_stdout(self, error: OSError | None) -> None:
        if error and not isinstance(error, BrokenPipeError):  # `| head` has all that it wanted
            self._has_lost_text = True
            self.note(f"error: cannot write to standard output: {error.strerror}")

    def note(self, message: str, file: str | None = None) -> None:
        self._print(one_line(_about(file, message)), sys.stderr)

    def warn(self, message: str, file: str | None = None) -> None:
        self.note("warning: " + _about(file, message))

    def error(self, error: BaseException, file: str | None = None) -> None:
        self.failures += 1
        self.explain(error, file)

    def explain(self, error: BaseException, file: str | None = None) -> None:
        """Show an error without counting it as a file's failure."""
        if self.debug:
            self._print("".join(traceback.format_exception(error)).rstrip(), sys.stderr)
        message = str(error)
        if not isinstance(error, WhisperError):
            message = f"{type(error).__name__}: {message} (--debug shows where)"
        self.note("error: " + _about(file, message))

    def summarise(self, files: int, skipped: int = 0, warned: int = 0, left: int = 0) -> int:
        """Say what became of the files, if that is not plain already, and give the exit status."""
        done = files - self.failures - skipped - left
        parts = [
            f"{self.failures or done} of {files} files {'failed' if self.failures else 'done'}"
        ]
        for count, remark in (
            (warned, "done with warnings"),
            (skipped, "skipped as already done"),
            (left, "left to do: run again with --skip_existing"),
        ):
            if count:
                parts.append(f"{count} {remark}")
        if files > 1 or skipped:
            self.note(", ".join(parts))
        return SOME_FILES_FAILED if self.failures or left or self._has_lost_text else 0

    def _print(self, line: str, stream: TextIO) -> OSError | None:
        """A stream that fails is given up, since the files are still wanted."""
        try:
            if not self.is_muted:
                self.bar.print(line, stream)
        except OSError as error:
            _give_up(stream)
            return error
        return None


def _give_up(stream: TextIO) -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def shown(file: str) -> str:
    return "<stdin>" if file == STDIN else file  # as the library's errors call it


def _about(file: str | None, message: str) -> str:
    """The message, with the file's name in front unless it has it already."""
    file = shown(file) if file else file
    return message if file is None or f" {file}:" in message else f"{file}: {message}"
