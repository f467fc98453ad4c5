"""The models that are on this machine: in the hub's cache, and in openai-whisper's."""

import logging
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import layout, official

CacheRoot = str | os.PathLike[str] | None  # None is the hub's own cache


class CachedModel(NamedTuple):
    name: str  # as `load_model` takes it
    path: Path  # the folder or file that holds all of it
    size: int  # bytes of weights


def cached_models(download_root: CacheRoot = None) -> list[CachedModel]:
    """The Whisper models that are downloaded in full. Neither torch nor the network is used."""
    models = []
    for entry in sorted(hub_folder(download_root).glob("models--*")):
        repository = entry.name.removeprefix("models--").replace("--", "/")
        with suppress(ModelError):  # the cache holds other programs' models too, in any state
            folder = whole_snapshot(repository, download_root)
            if folder and (repository in official.NAMES or layout.model_type(folder) == "whisper"):
                size = sum(path.stat().st_size for path in layout.weight_files(folder))
                models.append(CachedModel(official.NAMES.get(repository, repository), entry, size))
    for name in official.MODELS:
        whole = filter(zipfile.is_zipfile, _openai_files(name, download_root))
        models += [CachedModel(name, path, path.stat().st_size) for path in whole]
    return models


def openai_copy(name: str | os.PathLike[str], root: CacheRoot) -> Path | None:
    """The file that openai-whisper downloaded for this name, if it saves a download."""
    repository = official.REPOSITORIES.get(name) if isinstance(name, str) else None
    if repository is None or whole_snapshot(repository, root):
        return None
    for path in _openai_files(official.NAMES[repository], root):
        if zipfile.is_zipfile(path):  # a zip's index is at its end
            return path
        # openai-whisper downloads in place, so an interruption leaves such a file.
        logging.getLogger("whisper_gpu").warning("%s is truncated, so it is not used", path)
    return None


def hub_folder(root: CacheRoot) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE if root is None else root).expanduser()


def cache_entry(repository: str, root: CacheRoot) -> Path:
    return hub_folder(root) / f"models--{repository.replace('/', '--')}"


def snapshots(entry: Path) -> list[Path]:
    """The folders of whatever has been downloaded from a repository's main branch, latest first.

    Any program that fetches one file after the branch has moved starts a new folder.
    """
    # The cache's layout is documented, and importing the hub's client would slow every start.
    try:
        refs = filter(Path.is_file, (entry / "refs").rglob("*"))
        commits = {ref: ref.read_text().strip() for ref in refs}
        main = entry / "snapshots" / commits[entry / "refs" / "main"]
        # One that a ref names is of another branch, and may hold other weights.
        earlier = [path for path in entry.glob("snapshots/*") if path.name not in commits.values()]
        return [main, *sorted(earlier, key=os.path.getmtime, reverse=True)]
    except (KeyError, OSError, ValueError):
        return []


def is_whole(folder: Path) -> bool:
    files = layout.weight_files(folder)
    return bool(files) and all(map(Path.is_file, files))


def whole_snapshot(repository: str, root: CacheRoot) -> Path | None:
    return next(filter(is_whole, snapshots(cache_entry(repository, root))), None)


def _openai_files(name: str, root: CacheRoot) -> list[Path]:
    """openai-whisper's downloads of one of `official.MODELS`, finished or not."""
    folders = [] if root is None else [root]
    folders.append(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "whisper"))
    paths = dict.fromkeys(Path(os.path.expanduser(folder), f"{name}.pt") for folder in folders)
    return list(filter(os.path.isfile, paths))
