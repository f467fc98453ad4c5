"""What a wrong name was meant to be. A name that only looks alike is never suggested."""

import re
from collections.abc import Collection

# Other programs' names and everyday words, each with ours for the same job.
_SAME_JOB = {
    "beam": "beam_size", "beams": "beam_size", "num_beams": "beam_size",
    "lang": "language", "source_language": "language", "prompt": "initial_prompt",
    "max_new_tokens": "sample_len", "max_tokens": "sample_len", "cpu_threads": "threads",
    "model_name": "model", "model_size": "model", "model_path": "model", "model_id": "model",
    "format": "output_format", "out_dir": "output_dir", "output_folder": "output_dir",
    "vad": "vad_filter", "vad_onset": "vad_threshold", "vad_offset": "vad_neg_threshold",
    "onset": "threshold", "offset": "neg_threshold", "keywords": "hotwords",
    "hotwords": "keywords", "initial_prompt": "prompt", "replacements": "replace",
}  # fmt: skip


def meant_name(given: str, known: Collection[str]) -> str | None:
    """The known name that this one misspells, or that does its job."""
    words = _words(given)
    same_job = _words(_SAME_JOB.get("_".join(words), given))
    for name in known:
        if "".join(_words(name)) in ("".join(words), "".join(same_job)):
            return name
    for name in known:
        if len(_words(name)) == len(words) and all(map(_may_mean, words, _words(name))):
            return name
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _may_mean(typed: str, word: str) -> bool:
    """A short word must be exact, since `min` and `max`, or `v2` and `v3`, are other things."""
    from rapidfuzz.distance import OSA  # slow to import, and only a mistake needs it

    slips = 0 if len(word) < 4 or not word.isalpha() else 1 if len(word) < 8 else 2
    return OSA.distance(typed, word) <= slips
