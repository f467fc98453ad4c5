"""Writing a transcript's files, so that nothing is replaced but what was written here before."""

import fnmatch
import hashlib
import itertools
import posixpath
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from whisper_gpu.errors import WhisperError
from whisper_gpu.files import records
from whisper_gpu.files.naming import file_name
from whisper_gpu.files.origins import Origin, Source, digest_of
from whisper_gpu.files.records import RECORDS, Entry, Record, Written
from whisper_gpu.files.store import Store
from whisper_gpu.formats import EVERY_FORMAT
from whisper_gpu.formats.drafts import DRAFTS

_DRAFT_LIFE = 1.0  # seconds within which a writer that is still alive has renamed its draft


class WriteError(WhisperError):
    def __init__(self, path: str, cause: OSError) -> None:
        super().__init__(f"cannot write {path}: {cause.strerror or cause}")
        self.errno = cause.errno


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(path, error) from error


class Folder:
    """One folder of outputs, without its subfolders. A `name` is a file's, less its ending."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path = store, path
        self._lead = "" if path == "." else posixpath.join(path, "")
        self.records = self._lead + RECORDS

    def file(self, name: str, ending: str, place: int = 0) -> str:
        return self._lead + file_name(name, ending, place)

    def record(self, name: str) -> Record:
        try:
            with self.store.open(f"{self.records}/{name}{records.ENDING}") as file:
                return records.decode(file.read())
        except FileNotFoundError:
            return []
        except OSError:
            return records.UNREADABLE

    def origin(self, file: str) -> Origin | None:
        """Where the file of this name came from, though it may have been corrected since."""
        name, _, ending = file.rpartition(".")
        entry = records.newest(self.record(name), ending)
        is_known = entry and entry.is_finished and not entry.files[ending].place
        return entry.origin if entry and is_known else None

    def write(
        self,
        name: str,
        contents: Mapping[str, bytes],
        origin: Origin | None,
        overwrite: bool = False,
    ) -> list[str]:
        """Write a file for each ending. Gives a line about each thing that the user should know."""
        with writing(self.file(name, next(iter(contents)))):
            self.store.make_folder(self.path)
            with self.store.lock(self.path):
                before = self.record(name)
                files = {}
                for ending, data in contents.items():
                    new = Written(0, len(data), hashlib.sha256(data).hexdigest())
                    files[ending] = new if overwrite else self._placed(name, ending, new, before)

                # The record comes first, so that a kill leaves no file of ours that it lacks. It
                # is finished last, so that a mixture of old and new files never counts as done.
                self._save(name, [Entry(origin, files, is_finished=False), *before])
                for ending, file in files.items():
                    with writing(path := self.file(name, ending, file.place)):
                        # A spare file is as private as the one that it stands beside.
                        self.store.write(path, contents[ending], self._like(name, ending, file))
                    self._remove_spares(name, ending, file, before)
                finished = Entry(origin, files, is_finished=True)
                self._save(name, records.superseded(before, by=finished))
                return list(self._remarks(name, before, finished))

    def restamp(self, name: str, source: Source) -> None:
        """Note a recording's new stamp, so that the next run need not read it."""
        with suppress(OSError), self.store.lock(self.path):  # the folder may be read-only
            record = self.record(name)
            for index, entry in enumerate(record):
                if entry.origin and entry.recording == source.digest():
                    origin = entry.origin._replace(stamp=source.stamp)
                    record[index] = entry._replace(origin=origin)
            self._save(name, record)

    def holds(self, path: str, files: Iterable[Written]) -> bool:
        """Whether a path has the bytes of one of these files. A link is always its maker's."""
        status = self.store.status(path, follow_links=False)
        digests = {file.digest for file in files if status and file.size == status.size}
        try:
            return bool(digests) and digest_of(self.store, path) in digests
        except OSError:
            return False

    def _placed(self, name: str, ending: str, new: Written, record: Record) -> Written:
        """The file, at the first of its names where it would destroy nothing."""
        ours = [new, *records.replaceable(record, ending)]
        for place in itertools.count():
            path = self.file(name, ending, place)
            if self.store.status(path, follow_links=False) is None or self.holds(path, ours):
                break
        return new._replace(place=place)

    def _like(self, name: str, ending: str, file: Written) -> str | None:
        is_new_spare = file.place and not self.store.status(self.file(name, ending, file.place))
        return self.file(name, ending) if is_new_spare else None

    def _remove_spares(self, name: str, ending: str, new: Written, record: Record) -> None:
        """An older file under a spare name is replaced too, though the new one goes elsewhere."""
        ours = records.replaceable(record, ending)
        for place in {file.place for file in ours} - {0, new.place}:
            if self.holds(path := self.file(name, ending, place), ours):
                self.store.remove(path)

    def _save(self, name: str, record: Record) -> None:
        self.store.make_folder(self.records, like=self.path)  # for all who share the folder
        self.store.write(f"{self.records}/{name}{records.ENDING}", records.encode(record))

    def _remarks(self, name: str, before: Record, new: Entry) -> Iterator[str]:
        if spares := {ending: file.place for ending, file in new.files.items() if file.place}:
            kept = ", ".join(self.file(name, ending) for ending in spares)
            wrote = ", ".join(file_name(name, *spare) for spare in spares.items())
            yield f"kept {kept} (edited, or not on record as whisper-gpu's), and wrote {wrote}"
        if not new.recording:
            return
        others = {  # the files that came from another recording
            ending: self.file(name, ending, entry.files[ending].place)
            for ending in EVERY_FORMAT
            if (entry := records.newest(before, ending))
            and entry.recording not in (None, new.recording)
        }
        if others.keys() & new.files.keys():
            yield f"the earlier {self.file(name, '*')} came from a different recording"
        if left := [f for e, f in others.items() if e not in new.files and self.store.status(f)]:
            yield f"still from a different recording, and not named by -f: {', '.join(left)}"


def remove_drafts(folders: Iterable[Folder]) -> None:
    """Remove what killed runs left, but not what another run is writing just now."""
    drafts = [
        (folder, posixpath.join(place, name))
        for folder in folders
        for place in (folder.path, folder.records)
        for name in fnmatch.filter(folder.store.names(place), DRAFTS)
    ]
    if drafts:
        time.sleep(_DRAFT_LIFE)  # for writers that take no lock, such as those of other machines
    for folder, draft in drafts:
        with suppress(OSError), folder.store.lock(folder.path):  # renamed by now, or another's
            folder.store.remove(draft)
