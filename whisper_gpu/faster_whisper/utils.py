"""faster-whisper's names of models, and fetching the weights that they were converted from."""

import os
from pathlib import Path

from whisper_gpu.errors import ModelError, OptionError
from whisper_gpu.model.checkpoints import available_models, cached_models
from whisper_gpu.model.checkpoints.cache import is_whole, openai_copy
from whisper_gpu.model.checkpoints.hub import locate, source_of
from whisper_gpu.model.checkpoints.official import NAMES, original_repository
from whisper_gpu.utils import format_timestamp

__all__ = ["available_models", "download_model", "format_timestamp"]


def download_model(
    size_or_id: str,
    output_dir: str | None = None,
    local_files_only: bool = False,
    cache_dir: str | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """Returns a path that `WhisperModel` takes, as it does `output_dir`, which becomes a cache."""
    root = output_dir or cache_dir
    name = checked_name(size_or_id, root, local_files_only, revision, use_auth_token)
    return os.fspath((not output_dir and openai_copy(name, root)) or locate(name, root))


def checked_name(
    given: str | os.PathLike[str],
    root: str | None,
    local_files_only: bool,
    revision: str | None,
    token: str | bool | None,
) -> str:
    """The name that `load_model` takes, unless the arguments ask for what it cannot do."""
    if revision not in (None, "main"):
        raise OptionError("revision cannot be chosen: download that one, and give its folder")
    if isinstance(token, str) and token != os.environ.get("HF_TOKEN"):
        raise OptionError("use_auth_token is not passed on: put the token in HF_TOKEN")
    name = os.fspath(given)
    if os.path.isdir(name):
        return _downloaded_into(Path(name)) or name
    if repository := original_repository(name):
        name = NAMES[repository]
    if local_files_only and isinstance(source := source_of(name), str):
        cached = {model.name for model in cached_models(root)}
        if NAMES.get(source, source) not in cached:
            raise ModelError(
                f"{source} is not cached, and faster-whisper's conversions are not read: "
                f"run whisper-gpu download {name}, or drop local_files_only"
            )
    return name


def _downloaded_into(folder: Path) -> str | None:
    """The model that `download_model` put there, which may lie beside an earlier conversion."""
    found = [] if is_whole(folder) else cached_models(folder)
    paths = [os.fspath(model.path) for model in found if model.path.is_dir()]
    if len(paths) > 1:
        raise ModelError(f"{folder} holds {len(paths)} models: give one of {', '.join(paths)}")
    return paths[0] if paths else None
