"""From a model's name to its place on disk, by way of the Hugging Face Hub if need be."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import layout
from whisper_gpu.model.checkpoints.cache import (
    CacheRoot,
    cache_entry,
    hub_folder,
    is_whole,
    snapshots,
    whole_snapshot,
)
from whisper_gpu.model.checkpoints.formats import MODEL_SUFFIXES
from whisper_gpu.model.checkpoints.official import REPOSITORIES
from whisper_gpu.suggestions import meant_name

_Download = Callable[[str], Path | None]  # a file's name to its path, if the repository has it

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def locate(name: str | os.PathLike[str], root: CacheRoot) -> Path:
    """A model's folder or file. The network is used only for weights that are not cached."""
    if isinstance(source := source_of(name), Path):
        return source
    if folder := whole_snapshot(source, root):
        return folder
    logging.getLogger("whisper_gpu").info("downloading %s", source)
    return _fetch(source, root, _download_model)


def source_of(name: str | os.PathLike[str]) -> Path | str:
    """The folder or file, or else the repository, that a name stands for."""
    path = Path(os.path.expanduser(name))
    if isinstance(name, str) and name in REPOSITORIES:
        return REPOSITORIES[name]
    if os.path.exists(path):
        folders = snapshots(path) or [path]
        return next(filter(is_whole, folders), folders[0]) if len(folders) > 1 else folders[0]
    if path.suffix in MODEL_SUFFIXES and os.path.isdir(path.parent):
        raise ModelError(f"unknown model {os.fspath(name)!r}: there is no file {path.absolute()}")
    if isinstance(name, str) and _HUB_ID.fullmatch(name):
        return name
    raise ModelError(f"unknown model {os.fspath(name)!r}: {_advice(path)}")


def download_vocabulary(repository: str, root: CacheRoot) -> Path:
    return _fetch(repository, root, lambda download: _first(download, layout.VOCABULARIES))


def _advice(path: Path) -> str:
    name = re.sub("(?i)faster|whisper|openai", "", str(path))  # as in the names of repositories
    if meant := meant_name(name, REPOSITORIES):
        return f"did you mean {meant!r}?"
    return f"use a folder, a file, a hub id or one of {', '.join(REPOSITORIES)}"


def _download_model(download: _Download) -> Path | None:
    # Weights come last, so a cached model that has them has its side files too.
    if config := _first(download, (layout.CONFIG, layout.ADAPTER_CONFIG)):
        layout.refuse_by_config(config.parent)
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
    from huggingface_hub import constants, errors, hf_hub_download

    from whisper_gpu.model.checkpoints.resuming import download_blob

    entry = cache_entry(repository, root)

    def download(name: str) -> Path | None:
        try:
            if name.endswith(MODEL_SUFFIXES):
                download_blob(repository, name, entry)
            return Path(hf_hub_download(repository, name, cache_dir=hub_folder(root)))
        except errors.RemoteEntryNotFoundError:
            return None

    try:
        found = job(download)
    except ModelError as error:
        raise ModelError(f"cannot load {repository}: {error}") from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"{repository!r} is neither a folder nor a model that the hub will give you: "
            "check the name, or set HF_TOKEN if the model is private or gated"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        state = "only partly" if snapshots(entry) else "not"
        remedy = "unset HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else "check the connection"
        raise ModelError(
            f"{repository} is {state} in {hub_folder(root)}, and the hub cannot be reached or "
            f"refuses it: check the name, {remedy}, or copy the model here and give its path"
        ) from error
    except Exception as error:  # the client passes on its HTTP library's and the disk's errors
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot download {repository} to {hub_folder(root)} ({cause}): "
            "check the connection and the disk, then try again"
        ) from error
    if found is None:
        raise ModelError(
            f"{repository} is not in the Hugging Face layout: choose a model made for "
            "transformers, or download its .pt or ggml file and give that file's path"
        )
    return found
