"""Vocabulary files, and where OpenAI's is found for a model that brings none."""

import base64
import logging
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import cache, hub, layout
from whisper_gpu.model.checkpoints.official import REPOSITORIES
from whisper_gpu.tokenizer import ENGLISH_ONLY_N_VOCAB, Tokenizer, check_size, spell


def read_vocabulary(path: Path) -> dict[str, int]:
    if path.suffix == ".tiktoken":  # a line for each token: its bytes in base64, then its id
        lines = map(bytes.split, path.read_bytes().splitlines())
        return {spell(base64.b64decode(piece)): int(token) for piece, token in lines}
    contents = layout.read_json(path)
    return contents if path.name == "vocab.json" else contents.get("model", {}).get("vocab", {})


def borrow_tokenizer(n_vocab: int, folder: Path, root: cache.CacheRoot) -> Tokenizer:
    """For weights in `folder`. OpenAI has one vocabulary for English and one for all languages."""
    check_size(n_vocab)
    multilingual = n_vocab != ENGLISH_ONLY_N_VOCAB
    for path in filter(None, _on_this_machine(multilingual, folder, root)):
        with suppress(ModelError):  # it may be another kind of model's
            tokenizer = Tokenizer(read_vocabulary(path), n_vocab)
            logging.getLogger("whisper_gpu").debug("using the vocabulary in %s", path)
            return tokenizer
    repository = REPOSITORIES["tiny" if multilingual else "tiny.en"]
    try:
        path = hub.download_vocabulary(repository, root)
    except ModelError as error:
        raise ModelError(
            "it has no vocabulary, and OpenAI's is not on this machine and cannot be downloaded: "
            f"run once with the hub in reach, copy vocab.json from its {repository} to {folder}, "
            "or install openai-whisper, which includes one"
        ) from error
    return Tokenizer(read_vocabulary(path), n_vocab)


def _on_this_machine(
    multilingual: bool, folder: Path, root: cache.CacheRoot
) -> Iterator[Path | None]:
    yield layout.first_present(folder, layout.VOCABULARIES)
    for place in dict.fromkeys([root, None]):
        for name, repository in REPOSITORIES.items():
            if name.endswith(".en") != multilingual:
                for snapshot in cache.snapshots(cache.cache_entry(repository, place)):
                    yield layout.first_present(snapshot, layout.VOCABULARIES)
    package = find_spec("whisper")  # openai-whisper, which takes seconds to import
    if package and package.origin:
        asset = "multilingual.tiktoken" if multilingual else "gpt2.tiktoken"
        yield layout.first_present(Path(package.origin).with_name("assets"), (asset,))
