"""Which models translate. Asked to, one that cannot gives the spoken language as if English."""

import os

from whisper_gpu.errors import OptionError
from whisper_gpu.model.checkpoints import official
from whisper_gpu.tokenizer import ENGLISH_ONLY_N_VOCAB


def translates(n_vocab: int, n_audio_layer: int, n_text_layer: int) -> bool:
    """Judged by shape, which every copy, conversion and fine-tune keeps whatever its name.

    Turbo and the distilled models have fewer decoder layers than encoder layers, and the decoders
    that were cut down so were trained again on transcription alone.
    """
    return n_vocab != ENGLISH_ONLY_N_VOCAB and n_text_layer >= n_audio_layer


def cannot_translate(name: str) -> OptionError:
    return OptionError(
        f"the model {name} was not trained to translate: use large-v3, medium or small"
    )


def check_task(name: str | os.PathLike[str] | None, task: str) -> None:
    """Refuse a task that a model with a short name cannot do, before it is downloaded."""
    known = official.NAMES.get(official.REPOSITORIES.get(name, name)) if type(name) is str else None
    if task != "translate" or not known:
        return
    if known in official.DISTILLED:
        raise cannot_translate(str(name))
    n_vocab, _, n_audio_layer, n_text_layer = official.MODELS[known].shape
    if not translates(n_vocab, n_audio_layer, n_text_layer):
        raise cannot_translate(str(name))
