"""The transcript that callers get: the data of `results`, saved and opened through `formats`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from whisper_gpu import formats
from whisper_gpu.results import TranscriptData


class Transcript(TranscriptData):
    """All that was heard in one recording."""

    __slots__ = ()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any] | Sequence[Any]) -> Self:
        """Rebuild a transcript from `to_dict()`, or from another Whisper program's result."""
        from whisper_gpu.formats import reading  # every command would wait for the schemas

        return reading.from_dict(cls, data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a saved JSON file with its edits, of which `notes` and `warnings` then tell."""
        from whisper_gpu.formats import edits, reading

        transcript = cls.from_dict(reading.read_json(Path(path)))
        edits.apply_edits(transcript)
        return transcript

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        **layout: Any,
    ) -> None:
        """Write a txt, srt, vtt, tsv or json file; by default, what the path's ending names.

        Subtitles follow the words if those were timed (`word_timestamps` or `subtitle_timing`).
        Otherwise the times within a segment are estimated.
        """
        formats.save(self, path, format, formats.Layout.parse(**layout))
