"""Segments and progress on a terminal, for the command and for `verbose=`."""

import sys
from contextlib import nullcontext
from typing import Any, Self, TextIO

from whisper_gpu.formats.text import clock, milliseconds, one_line, segment_label
from whisper_gpu.results import Segment

_BAR = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"


def segment_line(segment: Segment) -> str:
    start, end = (clock(milliseconds(time)) for time in (segment.start, segment.end))
    language = f" ({segment.language})" if segment.language else ""
    return f"[{start} --> {end}]{language} {segment_label(segment)}{one_line(segment.text)}"


class ProgressBar:
    """A bar on stderr that lines can be printed above. Disabled, it only prints the lines."""

    def __init__(self, enabled: bool) -> None:
        self._bar: Any = None
        if enabled:
            from tqdm import tqdm

            self._bar = tqdm(
                total=1, bar_format=_BAR, leave=False, dynamic_ncols=True, miniters=0, smoothing=0
            )

    def show(self, done: float, total: float | None, label: str | None = None) -> None:
        """Move the bar. Without a label, `done` is shown as seconds of audio."""
        if self._bar is not None:
            self._bar.set_description_str(label or f"{done:.0f} s of audio", refresh=False)
            self._bar.update((min(done / total, 1) if total else 0) - self._bar.n)

    def print(self, line: str, file: TextIO | None = None) -> None:
        file = file or sys.stdout
        encoding = file.encoding or "utf-8"
        with nullcontext() if self._bar is None else self._bar.external_write_mode(file):
            print(line.encode(encoding, "replace").decode(encoding), file=file, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
