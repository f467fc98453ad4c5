"""Where a run's outputs go, which of them are done, and writing the rest."""

import functools
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whisper_gpu import formats
from whisper_gpu.files.folder import Folder, remove_drafts
from whisper_gpu.files.naming import NamePattern
from whisper_gpu.files.origins import Origin, Recipe, Source
from whisper_gpu.files.resuming import Done, Survey
from whisper_gpu.files.store import Store
from whisper_gpu.results import TranscriptData


class Recording(NamedTuple):
    path: str
    subfolder: str = ""  # this and the stem name its files
    stem: str = ""


@dataclass(frozen=True)
class Plan:
    """It holds no connection, so that it can be sent to a worker: `store` is the folder's."""

    folder: str
    endings: list[str]
    layout: formats.Layout
    pattern: NamePattern
    overwrite: bool = False

    def folder_for(self, store: Store, subfolder: str) -> Folder:
        if not subfolder or self.folder == ".":
            return Folder(store, subfolder or self.folder)
        return Folder(store, posixpath.join(self.folder, subfolder))

    def tidy(self, store: Store, recordings: Sequence[Recording]) -> None:
        subfolders = {"", *(recording.subfolder for recording in recordings)}
        remove_drafts(self.folder_for(store, subfolder) for subfolder in subfolders)

    def judge(
        self, store: Store, recipe: Recipe, source: Callable[[str], Source]
    ) -> Callable[[Recording], Done]:
        """A function that says whether a recording is done. It lists each folder once."""

        @functools.cache
        def survey(subfolder: str) -> Survey:
            return Survey(self.folder_for(store, subfolder), self.endings, recipe)

        def is_done(recording: Recording) -> Done:
            found = survey(recording.subfolder)
            names = found.candidates(self.pattern.possible_names(recording.path, recording.stem))
            if not names:
                return Done.NO
            now = source(recording.path)
            try:
                return max(found.is_done(name, now) for name in names)
            except OSError:  # writing the files will say what is wrong
                return Done.NO

        return is_done

    def name(self, recording: Recording, language: str | None) -> str:
        return self.pattern.name(recording.path, recording.stem, language)

    def write(
        self,
        store: Store,
        subfolder: str,
        name: str,
        result: TranscriptData,
        origin: Origin | None,
        on_remark: Callable[[str], object] | None = None,
    ) -> list[str]:
        """Gives the remarks of `Folder.write`. `on_remark` gets those of `formats.encode`."""
        files = formats.encode(result, self.endings, self.layout, name, on_remark)
        return self.folder_for(store, subfolder).write(name, files, origin, self.overwrite)
