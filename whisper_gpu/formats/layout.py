"""How subtitles and documents are set. Each field is a flag, and an argument of `save`."""

from dataclasses import dataclass, field, replace
from typing import Any

from whisper_gpu.arguments import SWITCH, checked, declared, number, section, whole
from whisper_gpu.errors import OptionError

_limit, _document = section("subtitles"), section("transcripts to read")
_COUNT = replace(whole(1), wanted="a whole number of at least 1, or None for no limit")
_FRAMES = replace(whole(0, 100), metavar="FRAMES", wanted="a whole number of frames, up to 100")
_LONGEST_CUE = 3600  # seconds


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Checked settings, where None is no limit. Build them with `Layout.parse`."""

    max_line_width: int | None = _limit(
        42, _COUNT, "columns a line; unless given, fewer in Chinese, Japanese and Korean", none=None
    )
    max_line_count: int | None = _limit(2, _COUNT, "lines a cue", none=None)
    # As in openai-whisper, this limits the whole cue.
    max_words_per_line: int | None = _limit(None, _COUNT, "words a cue (default: no limit)")
    max_cue_duration: float = _limit(
        7.0, number(0.1, _LONGEST_CUE, "SECONDS"), "the longest that a cue stays"
    )
    min_cue_duration: float = _limit(
        1.0, number(0, _LONGEST_CUE, "SECONDS"), "the shortest, where the next cue allows"
    )
    max_cps: float | None = _limit(
        20.0,
        number(1, metavar="N"),
        "characters a second to read; unless given, fewer in Chinese, Japanese and Korean",
        none=None,
    )
    min_gap: int = _limit(2, _FRAMES, "cues touch, or are this far apart", none=0)
    fps: float = _limit(24.0, number(1, 1000, "N"), "the video's frames a second, for min_gap")
    highlight_words: bool = _limit(False, SWITCH, "underline each word as it is spoken")

    paragraphs: bool = _document(False, SWITCH, "write txt in paragraphs, as md and docx are")
    mark_doubtful: bool = _document(
        False, SWITCH, "mark the words that the model doubts, in md, docx and txt"
    )

    # What the caller named. That overrules a language's custom, and the cues of a subtitle file.
    given: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def parse(cls, **arguments: Any) -> "Layout":
        given = checked(declared(cls), arguments, "subtitle option")
        names = frozenset(name for name, value in given.items() if value is not False)
        longest = given.get("max_cue_duration", cls.max_cue_duration)
        if given.setdefault("min_cue_duration", min(cls.min_cue_duration, longest)) > longest:
            raise OptionError(f"min_cue_duration is over max_cue_duration, {longest:g}: lower it")
        return cls(**given, given=names)

    @property
    def wants_paragraphs(self) -> bool:
        return self.paragraphs or self.mark_doubtful

    def chosen(self, section: str) -> dict[str, Any]:
        """Those settings of a section that can give other files than the defaults do."""
        overruling = self.given & {"max_line_width", "max_cps"}
        return {
            name: getattr(self, name)
            for name, option in declared(Layout).items()
            if option.section == section
            and (name in overruling or getattr(self, name) != getattr(Layout, name))
        }
