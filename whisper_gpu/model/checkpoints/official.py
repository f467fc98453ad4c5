"""The models that have short names, and what the files of OpenAI's do not say about them."""

from typing import NamedTuple


class Official(NamedTuple):
    shape: tuple[int, int, int, int]  # n_vocab, n_state, n_audio_layer, n_text_layer
    heads: str  # "layer:head" for each head that OpenAI found to follow the speech in time


MODELS = {
    "tiny": Official((51865, 384, 4, 4), "2:2 3:0 3:2 3:3 3:4 3:5"),
    "tiny.en": Official((51864, 384, 4, 4), "1:0 2:0 2:5 3:0 3:1 3:2 3:3 3:4"),
    "base": Official((51865, 512, 6, 6), "3:1 4:2 4:3 4:7 5:1 5:2 5:4 5:6"),
    "base.en": Official((51864, 512, 6, 6), "3:3 4:7 5:1 5:5 5:7"),
    "small": Official((51865, 768, 12, 12), "5:3 5:9 8:0 8:4 8:7 8:8 9:0 9:7 9:9 10:5"),
    "small.en": Official(
        (51864, 768, 12, 12),
        "6:6 7:0 7:3 7:8 8:2 8:5 8:7 9:0 9:4 9:8 9:10 10:0 10:1 10:2 10:3 10:6 10:11 11:2 11:4",
    ),
    "medium": Official((51865, 1024, 24, 24), "13:15 15:4 15:15 16:1 20:0 23:4"),
    "medium.en": Official(
        (51864, 1024, 24, 24),
        "11:4 14:1 14:12 14:14 15:4 16:0 16:4 16:9 17:12 17:14 18:7 18:10 18:15 20:0 20:3 20:9 "
        "20:14 21:12",
    ),
    "large-v1": Official((51865, 1280, 32, 32), "9:19 11:2 11:4 11:17 22:7 22:11 22:17 23:2 23:15"),
    "large-v2": Official(
        (51865, 1280, 32, 32),
        "10:12 13:17 16:11 16:12 16:13 17:15 17:16 18:4 18:11 18:19 19:11 21:2 21:3 22:3 22:9 "
        "22:12 23:5 23:7 23:13 25:5 26:1 26:12 27:15",
    ),
    "large-v3": Official(
        (51866, 1280, 32, 32), "7:0 10:17 12:18 13:12 16:1 17:14 19:11 21:4 24:1 25:6"
    ),
    "large-v3-turbo": Official((51866, 1280, 32, 4), "2:4 2:11 3:3 3:6 3:11 3:14"),
}
# Hugging Face's, under the names that faster-whisper uses. They were trained on English alone.
DISTILLED = (
    "distil-small.en", "distil-medium.en", "distil-large-v2", "distil-large-v3",
    "distil-large-v3.5",
)  # fmt: skip
REPOSITORIES = {
    **{name: f"openai/whisper-{name.removesuffix('-v1')}" for name in MODELS},
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
    **{name: f"distil-whisper/{name}" for name in DISTILLED},
}
NAMES = {REPOSITORIES[name]: name for name in (*MODELS, *DISTILLED)}
# The conversions that faster-whisper downloads, each with the model that it was made from.
_CONVERSIONS = {
    **{f"Systran/faster-whisper-{name}": name for name in MODELS},
    **{f"Systran/faster-{name.replace('-', '-whisper-', 1)}": name for name in DISTILLED},
    "distil-whisper/distil-large-v3.5-ct2": "distil-large-v3.5",
    "mobiuslabsgmbh/faster-whisper-large-v3-turbo": "large-v3-turbo",
    "deepdml/faster-whisper-large-v3-turbo-ct2": "large-v3-turbo",
}


def original_repository(name: str) -> str | None:
    """The hub id of the weights that a short name, or a conversion's id, stands for."""
    return REPOSITORIES.get(_CONVERSIONS.get(name, name))


def available_models() -> list[str]:
    """OpenAI's models and the distilled ones. A hub id, or a model's folder or file, works too."""
    return list(REPOSITORIES)


def alignment_heads(shape: tuple[int, ...], label: str) -> list[tuple[int, int]]:
    """The heads of OpenAI's model of this shape, if there is one. Its fine-tunes inherit them.

    `label`, a file's or a folder's name, tells large-v1 from large-v2, which have one shape.
    """
    names = [name for name, model in MODELS.items() if model.shape == shape]
    if len(names) > 1:
        names = [name for name in names if name in label]
    pairs = MODELS[names[0]].heads.split() if len(names) == 1 else []
    return [(int(layer), int(head)) for layer, head in (pair.split(":") for pair in pairs)]


def default_model(on_gpu: bool, task: str = "transcribe") -> str:
    if not on_gpu:
        return "base"
    return "large-v3" if task == "translate" else "turbo"  # turbo was not trained to translate
