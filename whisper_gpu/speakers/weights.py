"""Where the two networks' weights come from. A file is used only if it has the pinned hash."""

import hashlib
import io
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from whisper_gpu.errors import ModelError
from whisper_gpu.formats.drafts import write_by_draft
from whisper_gpu.model.checkpoints.cache import CacheRoot, hub_folder


class Published(NamedTuple):
    repository: str
    revision: str
    path: str  # in the repository
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


SEGMENTATION = Published(  # on Hugging Face
    "onnx-community/pyannote-segmentation-3.0",
    "733a93b6473d019a773298e08cefa686894b1854",
    "onnx/model.onnx",
    5_986_908,
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
)
EMBEDDING = Published(  # on ModelScope
    "iic/speech_campplus_sv_zh_en_16k-common_advanced",
    "master",
    "campplus_cn_en_common.pt",
    28_044_640,
    "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
)
MODELSCOPE = "https://www.modelscope.cn"
FOLDER_VARIABLE = "WHISPER_GPU_SPEAKER_MODELS"
_TIMEOUT = 30  # seconds without a byte


class Weights(NamedTuple):
    segmentation: dict[str, Tensor]
    embedding: dict[str, Tensor]


def load_weights(folder: str | os.PathLike[str] | None = None, root: CacheRoot = None) -> Weights:
    """A file that `folder` holds is taken from there, and any other from the cache or its hub."""
    import onnx

    folder = folder or os.environ.get(FOLDER_VARIABLE)
    own = Path(folder).expanduser() if folder else None
    if own and not any((own / file.name).is_file() for file in (SEGMENTATION, EMBEDDING)):
        raise ModelError(
            f"the folder of speaker models, {own}, holds neither {EMBEDDING.name} nor "
            f"{SEGMENTATION.name}: check the path"
        )

    def read(file: Published, download: Callable[[Published, Path], Path]) -> bytes:
        is_own = own and (own / file.name).is_file()
        path = own / file.name if own and is_own else _downloaded(file, download, hub_folder(root))
        try:
            data = path.read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {path} ({error.strerror}): check the file") from error
        if not _is_genuine(file, data):
            raise ModelError(
                f"{path} is damaged, or is not the file of {file.repository}: "
                "delete it, and download it again"
            )
        return data

    graph = onnx.load_model_from_string(read(SEGMENTATION, _from_hugging_face)).graph
    embedding = io.BytesIO(read(EMBEDDING, _from_modelscope))
    return Weights(
        {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer},
        torch.load(embedding, map_location="cpu", weights_only=True),
    )


def _is_genuine(file: Published, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == file.sha256


def _downloaded(file: Published, download: Callable[[Published, Path], Path], cache: Path) -> Path:
    try:
        return download(file, cache)
    except Exception as error:  # the clients pass on their HTTP library's and the disk's errors
        cause = str(error).strip().partition("\n")[0][:160]
        raise ModelError(
            f"cannot download {file.name} of {file.repository} ({cause}): check the connection, "
            f"or put the file in a folder and name that in speaker_models or {FOLDER_VARIABLE}"
        ) from error


def _from_hugging_face(file: Published, cache: Path) -> Path:
    from huggingface_hub import hf_hub_download

    # With a commit as the revision, a cached file is found without the network.
    return Path(
        hf_hub_download(file.repository, file.path, revision=file.revision, cache_dir=cache)
    )


def _from_modelscope(file: Published, cache: Path) -> Path:
    from urllib.request import urlopen

    from huggingface_hub import constants

    path = cache / "modelscope" / file.repository.replace("/", "--") / file.name
    if path.is_file():
        return path
    if constants.HF_HUB_OFFLINE:
        raise OSError("HF_HUB_OFFLINE is set")
    logging.getLogger("whisper_gpu").info("downloading %s from ModelScope", file.repository)
    address = f"{MODELSCOPE}/models/{file.repository}/resolve/{file.revision}/{file.path}"
    with urlopen(address, timeout=_TIMEOUT) as response:
        data = response.read(file.size + 1)
    if not _is_genuine(file, data):
        raise OSError("what arrived has the wrong hash")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_by_draft(str(path), data)
    return path
