"""All that the command says: text on stdout; notes, errors and progress on stderr."""

import logging
import os
import sys
import traceback
from contextlib import ExitStack
from typing import Self

from whisper_gpu.errors import WhisperError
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
        self.failures = 0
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
        try:
            self.bar.print(line)
        except BrokenPipeError:  # as after `| head`; the files are still wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def note(self, message: str, file: str | None = None) -> None:
        self.bar.print(one_line(_about(file, message)), sys.stderr)

    def warn(self, message: str, file: str | None = None) -> None:
        self.note("warning: " + _about(file, message))

    def error(self, error: BaseException, file: str | None = None) -> None:
        self.failures += 1
        if self.debug:
            traceback.print_exception(error)
        message = str(error)
        if not isinstance(error, WhisperError):
            message = f"{type(error).__name__}: {message} (--debug shows where)"
        self.note("error: " + _about(file, message))

    def summarise(self, files: int) -> int:
        """Say how many files failed, if that is not plain already, and give the exit status."""
        if self.failures and files > 1:
            self.note(f"{self.failures} of {files} files failed")
        return SOME_FILES_FAILED if self.failures else 0


def _about(file: str | None, message: str) -> str:
    """The message, with the file's name in front unless it has it already."""
    return message if file is None or f" {file}:" in message else f"{file}: {message}"
