"""Whether a transcript with no record, as version 0.1.0 wrote them, may be the one that is wanted.

It may if it is newer than its recording, and nothing that it says of itself speaks against it.
"""

import json
import re
from typing import NamedTuple, Self

from whisper_gpu.errors import AudioError
from whisper_gpu.files.origins import Recipe, Source, model_identity
from whisper_gpu.files.store import Status, Store

# These keys come last in a transcript's JSON, which spares reading a long one.
_TAIL_BYTES = 1 << 14
_LAST_KEYS = re.compile(
    rb'"language":\s*(null|"[\w-]*"),\s*"language_probability":[^,]*,\s*"duration":\s*([\d.e+-]+),'
    rb'\s*"model":\s*("(?:[^"\\]|\\.)*"),\s*"warnings":\s*\[\s*(.)'
)
_RENAMING = 10**9  # nanoseconds within which a file that was written got its name
_SAME_LENGTH = 0.1  # seconds by which a header and a decoder may differ


class Claims(NamedTuple):
    """What a JSON or a table's row says of itself."""

    language: str | None
    duration: float | None
    model: str
    has_warnings: bool

    @classmethod
    def of_json(cls, store: Store, path: str) -> Self:
        with store.open(path) as file:
            file.seek(max(file.seek(0, 2) - _TAIL_BYTES, 0))
            match = _LAST_KEYS.search(file.read())
        if not match:
            raise ValueError("not a transcript")
        language, duration, model = json.loads(b"[%b,%b,%b]" % match.group(1, 2, 3))
        return cls(language, duration, model, has_warnings=match[4] != b"]")

    def agree_with(self, recipe: Recipe, source: Source, saved: Status) -> bool:
        """`saved` is the status of the file that holds them."""
        if recipe.model not in (None, model_identity(self.model)):
            return False
        if recipe.language and self.language not in (None, recipe.language):
            return False
        if self.has_warnings:  # damage also makes a length uncertain
            return not recipe.is_strict
        return not (self.duration and _came_later(source, saved)) or _lasts(source, self.duration)


def may_be_done(recipe: Recipe, source: Source, saved: Status) -> bool:
    """For any one output. Where a filesystem has no dates, names must do."""
    if saved.size is None or recipe.needs_record:
        return False
    return source.modified is None or saved.modified is None or source.modified < saved.modified


def _came_later(source: Source, saved: Status) -> bool:
    """Whether a recording was put in place, with an old date, after its transcript was written.

    Copying a whole archive touches the transcripts too, and then nothing can be told.
    """
    if source.touched is None or saved.touched is None or saved.modified is None:
        return False
    return saved.touched - saved.modified < _RENAMING and source.touched > saved.touched


def _lasts(source: Source, seconds: float) -> bool:
    """The recording is decoded only if its header disagrees, since that may hold a guess."""
    from whisper_gpu.audio import SAMPLE_RATE, open_audio  # takes seconds, with torch

    try:
        with open_audio(source.path) as stream:
            stated = stream.least_duration or stream.duration or 0.0
            if abs(stated - seconds) <= _SAME_LENGTH:
                return True
            return abs(sum(map(len, stream.blocks())) / SAMPLE_RATE - seconds) <= _SAME_LENGTH
    except AudioError:  # its transcript is then all that there is
        return True
