"""The one rule for what is done, which the command and the cluster share.

A recording is done if each of its outputs is there, and came from the same bytes, model and
options. An output that was corrected since still counts. For outputs with no record, see
`unrecorded`.
"""

import enum
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from whisper_gpu.files import records
from whisper_gpu.files.folder import Folder
from whisper_gpu.files.origins import Origin, Recipe, Source, digest_of
from whisper_gpu.files.records import Record
from whisper_gpu.files.unrecorded import Claims, may_be_done
from whisper_gpu.formats import SUBTITLE_FORMATS

_WORTH_RESTAMPING = 1 << 16  # bytes; a smaller recording is read faster than a record is written

_Origins = tuple[Origin, ...]  # several recordings can give the same text, such as none
_Index = dict[tuple[str, int], dict[str, list[Origin]]]  # by ending and size, then by digest


class Done(enum.IntEnum):
    NO = 0
    BY_DATE = 1  # there is no record to go by
    BY_RECORD = 2


class Survey:
    """What a folder holds at the start of a run, for a run that wants these endings."""

    def __init__(self, folder: Folder, endings: Sequence[str], recipe: Recipe) -> None:
        self._folder, self._store = folder, folder.store
        self._endings, self._recipe = endings, recipe
        self._subtitles = SUBTITLE_FORMATS.intersection(endings)
        self._names = self._store.names(folder.path)
        listed = self._store.names(folder.records)
        self._recorded = {n[: -len(records.ENDING)] for n in listed if n.endswith(records.ENDING)}
        self._by_content: _Index | None = None
        self._lock = threading.Lock()

    def candidates(self, names: Iterable[str]) -> list[str]:
        """Those of a recording's possible names under which something was written."""
        first = self._endings[0]
        return [n for n in names if n in self._recorded or f"{n}.{first}" in self._names]

    def is_done(self, name: str, source: Source) -> Done:
        if source.size is None:  # a pipe may bring anything
            return Done.NO
        record = self._folder.record(name) if name in self._recorded else []
        origins = {ending: self._origins(name, ending, record) for ending in self._endings}
        if not any(origins.values()):
            is_unrecorded = all(entry.is_finished and not entry.origin for entry in record)
            return Done.BY_DATE if is_unrecorded and self._looks_done(name, source) else Done.NO

        # Files that were written together have one origin, which is then checked once.
        subtitles = {origins[ending] for ending in self._subtitles}
        for possible in set(origins.values()):
            is_subtitles = possible in subtitles
            if not any(self._fits(origin, is_subtitles, source) for origin in possible):
                return Done.NO
        if record and source.size >= _WORTH_RESTAMPING and source.stamp and source.known_digest:
            self._folder.restamp(name, source)
        return Done.BY_RECORD

    def _fits(self, origin: Origin, is_subtitles: bool, source: Source) -> bool:
        return self._recipe.would_give(origin, is_subtitles) and source.gave(origin)

    def _origins(self, name: str, ending: str, record: Record) -> _Origins:
        """Where a file came from."""
        entry = records.newest(record, ending)
        if entry is None:
            return self._origins_by_content(self._folder.file(name, ending), ending)
        if not entry.is_finished:
            return ()
        file, recorded = entry.files[ending], (entry.origin,) if entry.origin else ()
        size = self._store.size(path := self._folder.file(name, ending, file.place))
        if size is None:  # a spare file may have taken the usual name
            return self._origins_by_content(self._folder.file(name, ending), ending)
        if size == file.size:
            return recorded
        return self._origins_by_content(path, ending) or recorded  # renamed, or else corrected

    def _origins_by_content(self, path: str, ending: str) -> _Origins:
        """For a file that was written here under another name."""
        size = self._store.size(path) if self._recorded else None
        if size is not None and (digests := self._index().get((ending, size))):
            with suppress(OSError):
                return tuple(digests.get(digest_of(self._store, path), ()))
        return ()

    def _index(self) -> _Index:
        """The origins of all that is on record here. Few runs need it."""
        with self._lock:
            if self._by_content is None:
                self._by_content = {}
                for record in self._store.map(self._folder.record, self._recorded):
                    for origin, files, _ in record:
                        for ending, file in files.items():
                            if origin and ending in self._endings:
                                alike = self._by_content.setdefault((ending, file.size), {})
                                alike.setdefault(file.digest, []).append(origin)
            return self._by_content

    def _looks_done(self, name: str, source: Source) -> bool:
        saved = {e: self._store.status(self._folder.file(name, e)) for e in self._endings}
        if not all(each and may_be_done(self._recipe, source, each) for each in saved.values()):
            return False
        path = self._folder.file(name, "json")
        status = f"{name}.json" in self._names and (saved.get("json") or self._store.status(path))
        if not status:
            return True
        try:
            claims = Claims.of_json(self._store, path)
        except (OSError, ValueError):  # it is another program's
            return "json" not in self._endings
        return claims.agree_with(self._recipe, source, status)
