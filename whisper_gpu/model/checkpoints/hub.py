"""Models' names, and their files in the Hugging Face Hub's cache."""

import difflib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import layout

CacheRoot = str | os.PathLike[str] | None  # None is the hub's own cache
_Download = Callable[[str], Path | None]  # a file's name to its path, if the repository has it

REPOSITORIES = {
    **{
        size + suffix: f"openai/whisper-{size}{suffix}"
        for size in ("tiny", "base", "small", "medium")
        for suffix in ("", ".en")
    },
    "large-v1": "openai/whisper-large",
    "large-v2": "openai/whisper-large-v2",
    "large-v3": "openai/whisper-large-v3",
    "large": "openai/whisper-large-v3",
    "large-v3-turbo": "openai/whisper-large-v3-turbo",
    "turbo": "openai/whisper-large-v3-turbo",
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def available_models() -> list[str]:
    """The names of OpenAI's models. Any hub id or folder in the Hugging Face layout works too."""
    return list(REPOSITORIES)


def locate(name: str | os.PathLike[str], root: CacheRoot) -> Path:
    """The folder that holds a model. The network is used only for weights that are not cached."""
    path = Path(os.path.expanduser(name))
    if isinstance(name, str) and name in REPOSITORIES:
        repository = REPOSITORIES[name]
    elif os.path.isdir(path):
        return path
    elif os.path.exists(path):
        raise ModelError(f"{name} is a file: give the folder of a model in the Hugging Face layout")
    elif isinstance(name, str) and _HUB_ID.fullmatch(name):
        repository = name
    else:
        close = difflib.get_close_matches(os.fspath(name).lower(), REPOSITORIES, n=1)
        remedy = f"use a folder, a hub id or one of {', '.join(REPOSITORIES)}"
        raise ModelError(
            f"unknown model {os.fspath(name)!r}: "
            + (f"did you mean {close[0]!r}?" if close else remedy)
        )
    folder = _cached(repository, root)
    if folder and (files := layout.weight_files(folder)) and all(map(Path.is_file, files)):
        return folder
    logging.getLogger("whisper_gpu").info("downloading %s", repository)
    return _fetch(repository, root, _download_model)


def standard_vocabulary(multilingual: bool, root: CacheRoot) -> Path:
    """The vocabulary file that all of OpenAI's multilingual, or English-only, models share."""
    for name, repository in REPOSITORIES.items():
        folder = _cached(repository, root) if name.endswith(".en") != multilingual else None
        if folder and (found := layout.first_present(folder, layout.VOCABULARIES)):
            return found
    repository = REPOSITORIES["tiny" if multilingual else "tiny.en"]
    return _fetch(repository, root, lambda download: _first(download, layout.VOCABULARIES))


def _cache_folder(root: CacheRoot) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE if root is None else root).expanduser()


def _cached(repository: str, root: CacheRoot) -> Path | None:
    # The cache's layout is documented, and importing the hub's client would slow every start.
    entry = _cache_folder(root) / f"models--{repository.replace('/', '--')}"
    try:
        return entry / "snapshots" / (entry / "refs" / "main").read_text().strip()
    except OSError:
        return None


def _download_model(download: _Download) -> Path | None:
    # Weights come last, so a cached model that has them has its side files too.
    download(layout.CONFIG)
    download(layout.GENERATION_CONFIG)
    _first(download, layout.VOCABULARIES)
    weights = _first(download, layout.WEIGHTS)
    if weights is None:
        return None
    for shard in layout.weight_files(weights.parent):
        if not shard.is_file():
            download(shard.name)
    return weights.parent


def _first(download: _Download, names: tuple[str, ...]) -> Path | None:
    return next(filter(None, map(download, names)), None)


def _fetch(repository: str, root: CacheRoot, job: Callable[[_Download], Path | None]) -> Path:
    """Run `job`, and turn whatever goes wrong into one line."""
    from huggingface_hub import errors, hf_hub_download

    def download(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, name, cache_dir=_cache_folder(root)))
        except errors.RemoteEntryNotFoundError:
            return None

    try:
        found = job(download)
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"{repository!r} is neither a folder nor a model that the hub will give you: "
            "check the name, or set HF_TOKEN if the model is private or gated"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise ModelError(
            f"{repository} is not in {_cache_folder(root)}, and the hub cannot be reached or "
            "refuses it: check the name and the connection, or give a folder that holds the model"
        ) from error
    except Exception as error:  # the client passes on its HTTP library's and the disk's errors
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot download {repository} to {_cache_folder(root)} ({cause}): "
            "check the connection and the disk, then try again"
        ) from error
    if found is None:
        raise ModelError(
            f"{repository} is not in the Hugging Face layout: choose a model made for transformers"
        )
    return found
