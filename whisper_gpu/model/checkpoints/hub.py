"""Models' names, and their files in the Hugging Face Hub's cache."""

import difflib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import layout
from whisper_gpu.model.checkpoints.cache import CacheRoot, hub_folder, snapshot, whole_snapshot
from whisper_gpu.model.checkpoints.official import REPOSITORIES as REPOSITORIES

_Download = Callable[[str], Path | None]  # a file's name to its path, if the repository has it

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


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
    if folder := whole_snapshot(repository, root):
        return folder
    logging.getLogger("whisper_gpu").info("downloading %s", repository)
    return _fetch(repository, root, _download_model)


def standard_vocabulary(multilingual: bool, root: CacheRoot) -> Path:
    """The vocabulary file that all of OpenAI's multilingual, or English-only, models share."""
    for name, repository in REPOSITORIES.items():
        folder = snapshot(repository, root) if name.endswith(".en") != multilingual else None
        if folder and (found := layout.first_present(folder, layout.VOCABULARIES)):
            return found
    repository = REPOSITORIES["tiny" if multilingual else "tiny.en"]
    return _fetch(repository, root, lambda download: _first(download, layout.VOCABULARIES))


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
            return Path(hf_hub_download(repository, name, cache_dir=hub_folder(root)))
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
            f"{repository} is not in {hub_folder(root)}, and the hub cannot be reached or "
            "refuses it: check the name and the connection, or give a folder that holds the model"
        ) from error
    except Exception as error:  # the client passes on its HTTP library's and the disk's errors
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot download {repository} to {hub_folder(root)} ({cause}): "
            "check the connection and the disk, then try again"
        ) from error
    if found is None:
        raise ModelError(
            f"{repository} is not in the Hugging Face layout: choose a model made for transformers"
        )
    return found
