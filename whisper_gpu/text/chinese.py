"""Chinese in one script. The model has one token for both, and writes either or a mixture."""

import functools
from typing import Any

# None of these conversions changes a region's vocabulary: a transcript keeps the speaker's words.
_TO_TRADITIONAL = {"traditional": "s2tw", "hong_kong": "s2hk"}
SCRIPTS = ("simplified", *_TO_TRADITIONAL)


def in_script(text: str, script: str) -> str:
    """OpenCC knows words only in one script throughout, so the text first goes to the other."""
    if script == "simplified":
        return _converter("tw2s").convert(_converter("s2tw").convert(text))
    simplified = _converter("t2s").convert(text)
    traditional = _converter(_TO_TRADITIONAL[script]).convert(simplified)
    if not len(text) == len(simplified) == len(traditional):
        return traditional
    # One simplified character can stand for several, so the model's own choice among those stays.
    characters = zip(text, simplified, traditional, strict=True)
    return "".join(new if own == simple else own for own, simple, new in characters)


@functools.cache
def _converter(name: str) -> Any:
    import opencc  # here, so that other languages do not wait for it

    return opencc.OpenCC(name)
