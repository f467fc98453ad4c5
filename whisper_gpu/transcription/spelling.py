"""The text as the user wants it spelled: in one Chinese script, and with `replace` applied.

A segment's text and words change. Its tokens stay the model's, since they prompt later windows.
"""

import functools
from collections.abc import Iterator, Sequence

from whisper_gpu.formats.comparing import changes
from whisper_gpu.languages import CHINESE_LANGUAGES
from whisper_gpu.options import Options
from whisper_gpu.results import Segment
from whisper_gpu.text.chinese import in_script
from whisper_gpu.text.edits import Edit
from whisper_gpu.text.replacements import Replacements

from .editing import edited

# Many recordings may share one long list.
_replacements = functools.lru_cache(maxsize=4)(Replacements)


class Speller:
    def __init__(self, options: Options) -> None:
        self._script = options.chinese_script if options.task == "transcribe" else None
        self._replacements = _replacements(options.replace) if options.replace else None

    def respell(self, segments: Sequence[Segment], language: str | None) -> list[Segment]:
        """Copies of consecutive segments. Those that one replacement reaches across are joined."""
        segments = list(segments)
        if script := self._script:
            segments = edited(
                segments,
                lambda text: _script_edits(text, script),
                # Japanese has many of the same characters, and must keep them.
                lambda segment: (segment.language or language) in CHINESE_LANGUAGES,
            )
        return edited(segments, self._replacements.edits) if self._replacements else segments

    def count_settled(self, words: Sequence[Segment], language: str | None) -> int:
        """How many of a stream's words are spelled the same whatever follows them."""
        count = len(words)
        while count and self._replacements:
            text = "".join(word.text for word in words[:count])
            if self._script and language in CHINESE_LANGUAGES:
                text = in_script(text, self._script)
            if not self._replacements.may_continue(text):
                break
            count -= 1
        return count


def _script_edits(text: str, script: str) -> Iterator[Edit]:
    """An edit for each character where possible, so that no two words are joined."""
    new = in_script(text, script)
    if len(new) == len(text):
        return (Edit(i, i + 1, new[i]) for i in range(len(text)) if new[i] != text[i])
    return (Edit(taken.start, taken.stop, new[put]) for taken, put in changes(text, new))
