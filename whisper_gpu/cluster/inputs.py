"""From folders, lists and Parquet manifests, local or not, to the recordings that they name."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from whisper_gpu.cluster.storage import Storage, absolute, is_remote
from whisper_gpu.errors import OptionError
from whisper_gpu.files import Inputs, find_inputs, is_recording, read_list


def find_recordings(words: Iterable[str], storage: Storage, column: str = "path") -> Inputs:
    """Each recording once, by a path that every worker can open. None of them is opened here."""
    found = Inputs()
    for word in words:
        is_list = word.startswith("@") and not os.path.lexists(word)
        location = absolute(word[1:] if is_list else word)
        ending = PurePosixPath(location).suffix.lower()
        try:
            if ending == ".parquet":
                recordings = dict.fromkeys(_manifest(location, storage, column), "")
            elif is_list or ending == ".txt":
                with storage.open(location) as file:
                    recordings = dict.fromkeys(read_list(file.read(), word), "")
                found.also_read.append(location)
            elif not storage.is_file(location):
                recordings = _search(location, storage, found)
            elif is_recording(posixpath.basename(location)):
                recordings = {location: ""}
            else:
                remedy = f"for a list with a path on each line, write @{word}"
                raise OptionError(f"{word} is not named as audio, video or Parquet: {remedy}")
        except FileNotFoundError as error:
            raise OptionError(f"cannot read {word}: no such file; check the path") from error
        except (OSError, pa.ArrowException) as error:
            raise OptionError(f"cannot read {word}: {error}") from error
        if not recordings:
            raise OptionError(f"no recordings in {word}: check the path")
        for path, subfolder in recordings.items():
            found.subfolders.setdefault(absolute(path), subfolder)
    return found


def _search(folder: str, storage: Storage, found: Inputs) -> dict[str, str]:
    """The recordings in a folder, with the subfolder of each."""
    if is_remote(folder):
        paths = storage.remote.files(folder)
        recordings = list(filter(is_recording, paths))
        if others := len(paths) - len(recordings):
            found.notes.append((folder, f"passed over {others} not named as audio or video"))
        return {posixpath.join(folder, path): posixpath.dirname(path) for path in recordings}
    os.stat(folder)
    local = find_inputs([folder], holds_audio=lambda path: False)
    found.notes += local.notes
    found.failures += local.failures
    return local.subfolders


def _manifest(location: str, storage: Storage, column: str) -> list[str]:
    """The paths in a Parquet file, or in a folder of them as Spark and Ray write."""
    parts = [location]
    if not storage.is_file(location):
        names = filter(_is_part, _files_within(location, storage))
        parts = [posixpath.join(location, name) for name in names] or parts
    paths: list[str] = []
    for part in parts:
        with storage.open(part) as file:
            manifest = pq.ParquetFile(file)
            if column not in (columns := manifest.schema_arrow.names):
                remedy = f"set path_column to one of {', '.join(columns)}"
                raise OptionError(f"the manifest {part} has no column {column!r}: {remedy}")
            values = manifest.read([column])[column].to_pylist()
        for number, value in enumerate(values, 1):
            if not isinstance(value, str) or not value:
                remedy = f"the column {column!r} must hold a path in every row"
                raise OptionError(f"row {number} of {part} has {value!r:.40}: {remedy}")
        paths += values
    return paths


def _files_within(folder: str, storage: Storage) -> list[str]:
    if is_remote(folder):
        return storage.remote.files(folder)
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _is_part(path: str) -> bool:
    return not any(name.startswith((".", "_")) for name in path.split("/"))
