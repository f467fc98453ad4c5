"""The transcript that callers get: the data of `results`, saved and opened through `formats`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from whisper_gpu import formats
from whisper_gpu.errors import OptionError
from whisper_gpu.results import Segment, TranscriptData, Turn, Word
from whisper_gpu.voices import NAME, NAMES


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
        """Open subtitles, or saved JSON with its edits, of which `notes` and `warnings` tell."""
        from whisper_gpu.formats import reading

        return reading.load(cls, Path(path))

    def rename_speakers(self, names: Mapping[str, str] | Sequence[str]) -> Self:
        """Change the labels in place, and return this transcript.

        Give a dict from old labels to new ones, or the new ones in the order of `speakers`.
        Speakers who get the same name become one.
        """
        if (speakers := self.speakers) is None:
            raise OptionError("this transcript has no speakers: transcribe it with diarize")
        have = f"the speakers are {', '.join(speakers) or 'none'}"
        if not isinstance(names, Mapping):
            ordered = NAMES.check("speaker_names", names)
            if speakers and len(ordered) > len(speakers):
                raise OptionError(f"{len(ordered)} names are too many: {have}")
            names = dict(zip(speakers, ordered, strict=False))
        if unknown := [old for old in names if old not in speakers]:
            raise OptionError(f"there is no speaker {unknown[0]!r:.80}: {have}")
        new = {old: NAME.check("a speaker's name", name) for old, name in names.items()}
        words = [word for segment in self.segments for word in segment.words or ()]
        labelled: list[Segment | Word | Turn] = [*self.segments, *words, *(self.turns or ())]
        for each in labelled:
            if each.speaker in new:
                each.speaker = new[each.speaker]
        return self

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        **layout: Any,
    ) -> None:
        """Write a file in any format of docs/formats.md; by default, the one that its ending names.

        Subtitles follow the words if those were timed (`word_timestamps` or `subtitle_timing`).
        Otherwise the times within a segment are estimated.
        """
        formats.save(self, path, format, formats.Layout.parse(**layout))
