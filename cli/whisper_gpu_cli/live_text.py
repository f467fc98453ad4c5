"""The text of `whisper-gpu listen`: shown as it comes, and saved so that it outlives a kill."""

import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from whisper_gpu.errors import WhisperError
from whisper_gpu.files import STDIN, Recipe, own_stem
from whisper_gpu.formats.terminal import segment_line
from whisper_gpu.formats.text import one_line, width
from whisper_gpu.results import Segment, Word
from whisper_gpu.transcript import Transcript
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.outputs import Outputs

if TYPE_CHECKING:
    from whisper_gpu import LiveUpdate

_SAVING_SHARE = 0.1  # of the time, at most: the files are written whole, and grow with the talk


class LiveText:
    def __init__(self, files: Outputs, recipe: Recipe, model: str, console: Console) -> None:
        self._files, self._recipe, self._model, self._console = files, recipe, model, console
        self._segments: list[Segment] = []
        self._open: list[Word] = []  # final words that no segment holds yet
        self._language: str | None = None
        self._is_saved, self._has_warned, self._next_save = True, False, 0.0
        self._streams_txt = (
            files.is_stdout
            and files.plan.endings == ["txt"]
            and not files.plan.layout.wants_paragraphs
        )

    def show(self, update: "LiveUpdate") -> None:
        """Print whole segments and, on a terminal, keep the words after them on a line below."""
        self.clear_line()
        if not (self._segments or self._open):  # the files' name may hold it, and must not change
            self._language = update.language
        self._open += update.final
        self._is_saved &= not (update.final or update.segments)
        for segment in update.segments:
            self._segments.append(segment)
            n_characters = len(segment.text)  # which is that of its words, joined
            while self._open and n_characters > 0:
                n_characters -= len(self._open.pop(0).word)
            if self._streams_txt:
                self._files.write(STDIN, self._transcript([segment]), None)
            elif not self._files.is_stdout:
                self._console.text(segment_line(segment))
        _draw(_open_line(self._open, update.provisional))

    def clear_line(self) -> None:
        _draw("\r\033[K")

    def save_if_due(self) -> None:
        if not self._files.is_stdout and (start := time.monotonic()) >= self._next_save:
            self.save_so_far()
            self._next_save = start + (time.monotonic() - start) / _SAVING_SHARE

    def save_so_far(self) -> None:
        if self._is_saved:
            return
        segments = [] if self._streams_txt else self._segments.copy()
        if words := self._open:
            text, start, end = "".join(word.word for word in words), words[0].start, words[-1].end
            segments.append(Segment(id=len(segments), start=start, end=end, text=text))
        transcript = self._transcript(segments)
        try:
            self._files.save(STDIN, transcript, self._recipe.origin(transcript), self._language)
        except WhisperError as error:  # the captions go on, and the next save may succeed
            if not self._has_warned:
                self._console.warn(str(error))
            self._has_warned = True
        self._is_saved = True

    def finish(self, transcript: Transcript) -> bool:
        """Write the whole transcript, or report why not."""
        if self._streams_txt:
            return True
        language = self._language or transcript.language
        if not self._files.write(STDIN, transcript, self._recipe.origin(transcript), language):
            return False
        if not self._files.is_stdout:
            name = self._files.plan.pattern.name(STDIN, own_stem(STDIN), language)
            self._console.note(f"wrote {Path(self._files.plan.folder, name)}.*")
        return True

    def _transcript(self, segments: list[Segment]) -> Transcript:
        return Transcript(
            text="".join(segment.text for segment in segments),
            segments=segments,
            language=self._language,
            duration=segments[-1].end if segments else 0.0,
            model=self._model,
            warnings=["the captions had not ended when this was saved"],
        )


def _open_line(final: list[Word], provisional: list[Word]) -> str:
    """As many of the last words as fit the terminal, with the provisional ones dimmed."""
    sure = one_line("".join(word.word for word in final))
    line = one_line("".join(word.word for word in final + provisional))
    room = shutil.get_terminal_size().columns - 1
    first = next(i for i in range(len(line) + 1) if width(line[i:]) <= room)
    return f"{sure[first:]}\033[2m{line[max(first, len(sure)) :]}\033[0m"


def _draw(text: str) -> None:
    with suppress(OSError):  # the terminal has gone, but the files are still wanted
        if sys.stderr.isatty():
            print(text, end="", file=sys.stderr, flush=True)
