"""The transcript that callers get: the data of `results`, saved and opened through `formats`."""

import os
from pathlib import Path
from typing import Self, Unpack

from whisper_gpu import formats
from whisper_gpu.formats.layout import LayoutArguments
from whisper_gpu.results import TranscriptData


class Transcript(TranscriptData):
    """All that was heard in one recording."""

    __slots__ = ()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a transcript that was saved as JSON."""
        return cls.from_dict(formats.read_json(Path(path)))

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        **layout: Unpack[LayoutArguments],
    ) -> None:
        """Write a txt, srt, vtt, tsv or json file; by default, what the path's ending names.

        Subtitles follow the words if those were timed (`word_timestamps` or `subtitle_timing`).
        Otherwise the times within a segment are estimated.
        """
        formats.save(self, path, format, formats.Layout.parse(**layout))
