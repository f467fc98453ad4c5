"""The limits that subtitles keep. Each is an argument of `Transcript.save`, and a flag."""

from dataclasses import dataclass, replace
from typing import Any

from whisper_gpu.arguments import SWITCH, checked, declared, number, section, whole
from whisper_gpu.errors import OptionError

_limit = section("subtitles")
_COUNT = replace(whole(1), wanted="a whole number of at least 1, or None for no limit")
_LONGEST_CUE = 3600  # seconds


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Checked limits, where None is no limit. Build them with `Layout.parse`."""

    max_line_width: int | None = _limit(42, _COUNT, "columns a line", none=None)
    max_line_count: int | None = _limit(2, _COUNT, "lines a cue", none=None)
    # As in openai-whisper, this limits the whole cue.
    max_words_per_line: int | None = _limit(None, _COUNT, "words a cue (default: no limit)")
    max_cue_duration: float = _limit(
        7.0, number(0.1, _LONGEST_CUE, "SECONDS"), "the longest that a cue stays"
    )
    min_cue_duration: float = _limit(
        1.0, number(0, _LONGEST_CUE, "SECONDS"), "the shortest, where the next cue allows"
    )
    highlight_words: bool = _limit(False, SWITCH, "underline each word as it is spoken")

    @classmethod
    def parse(cls, **arguments: Any) -> "Layout":
        given = checked(declared(cls), arguments, "subtitle option")
        longest = given.get("max_cue_duration", cls.max_cue_duration)
        if given.setdefault("min_cue_duration", min(cls.min_cue_duration, longest)) > longest:
            raise OptionError(f"min_cue_duration is over max_cue_duration, {longest:g}: lower it")
        return cls(**given)
