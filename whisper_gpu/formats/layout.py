"""The limits that subtitles keep."""

from dataclasses import dataclass, fields
from typing import TypedDict, Unpack

from whisper_gpu.errors import OptionError

_LONGEST_CUE = 3600  # seconds


class LayoutArguments(TypedDict, total=False):
    max_line_width: int | None
    max_line_count: int | None
    max_words_per_line: int | None
    max_cue_duration: float
    min_cue_duration: float
    highlight_words: bool


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Checked limits, where None is no limit. Build them with `Layout.parse`."""

    max_line_width: int | None = 42  # columns
    max_line_count: int | None = 2
    max_words_per_line: int | None = None  # as in openai-whisper, this limits the whole cue
    max_cue_duration: float = 7.0  # seconds
    min_cue_duration: float = 1.0
    highlight_words: bool = False

    @classmethod
    def parse(cls, **arguments: Unpack[LayoutArguments]) -> "Layout":
        names = [field.name for field in fields(cls)]
        for name, value in arguments.items():
            if name not in names:
                raise OptionError(f"unknown subtitle option {name!r}: use {', '.join(names)}")
            if wanted := _wanted_instead(name, value):
                raise OptionError(f"{name} cannot be {value!r}: give {wanted}")
        longest = arguments.get("max_cue_duration", cls.max_cue_duration)
        if arguments.setdefault("min_cue_duration", min(cls.min_cue_duration, longest)) > longest:
            raise OptionError(f"min_cue_duration is over max_cue_duration, {longest}: lower it")
        return cls(**arguments)


def _wanted_instead(name: str, value: object) -> str | None:
    if name == "highlight_words":
        return None if isinstance(value, bool) else "True or False"
    if name.endswith("duration"):
        least = 0.1 if name == "max_cue_duration" else 0
        fits = isinstance(value, int | float) and least <= value <= _LONGEST_CUE
        return None if fits else f"seconds from {least} to {_LONGEST_CUE}"
    fits = value is None or (type(value) is int and value >= 1)
    return None if fits else "a whole number of at least 1, or None for no limit"
