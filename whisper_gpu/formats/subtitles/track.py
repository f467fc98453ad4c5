"""A transcript's subtitles: cues laid out from its words, or those of its subtitle file."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from whisper_gpu.formats.layout import Layout
from whisper_gpu.formats.subtitles import pacing, writing
from whisper_gpu.formats.subtitles.cue import Cue, highlighted
from whisper_gpu.formats.subtitles.grouping import last_time, lay_out
from whisper_gpu.formats.subtitles.rules import Rules
from whisper_gpu.formats.text import milliseconds, one_line, speaker_name
from whisper_gpu.results import Segment, TranscriptData

if TYPE_CHECKING:
    from whisper_gpu.formats.subtitles.reading import SubtitleFile

# A file's cues are left as they are, unless the caller gives a setting that is about them.
REGROUPING = frozenset(
    {"max_line_width", "max_line_count", "max_words_per_line", "highlight_words"}
)
_PACING = frozenset({"max_cue_duration", "min_cue_duration", "max_cps", "min_gap", "fps"})


@dataclass
class Subtitles:
    ruled: list[tuple[Cue, Rules]]
    language: str | None
    highlight: bool = False
    file: "SubtitleFile | None" = None  # whose cues these are, perhaps at other times

    @classmethod
    def of(cls, transcript: TranscriptData, layout: Layout) -> Self:
        kept = None if layout.given & REGROUPING else cls.kept(transcript, layout)
        if kept is None:
            return cls(lay_out(transcript, layout), transcript.language, layout.highlight_words)
        shown = [(cue, rules) for cue, rules in kept.with_text if cue.end > cue.start]
        if "max_cue_duration" not in layout.given:  # a sign may be meant to stay
            shown = [(c, replace(r, longest=max(r.longest, c.end - c.start))) for c, r in shown]
        if shown and layout.given & _PACING:
            pacing.lengthen(shown, last_time(transcript, transcript.segments, layout))
            pacing.close_gaps(shown)
        return kept

    @classmethod
    def kept(cls, transcript: TranscriptData, layout: Layout) -> Self | None:
        """The file's cues at the segments' times. None without a file, or if text was changed."""
        file: SubtitleFile | None = transcript._subtitle_file
        segments = sorted(transcript.segments, key=lambda segment: segment.id)
        texts = [one_line(segment.text) for segment in segments]
        if file is None or texts != [one_line(cue.text) for cue in file.cues]:
            return None
        cues = list(map(_as_segment_has_it, file.cues, segments))
        rules = Rules.of(layout, transcript.text)
        ruled = [(cue, rules) for cue in cues]
        return cls(ruled, transcript.language, file=file)

    def render(self, format: str) -> str:
        if self.file and self.file.format == format:
            return self.file.with_times([cue for cue, _ in self.ruled], self.language)
        cues = sorted((cue for cue, _ in self.with_text), key=lambda cue: cue.start)
        if self.highlight:
            cues = [part for cue in cues for part in highlighted(cue)]
        if format == "ttml":
            return writing.render_ttml(cues, self.language)
        writers = {"srt": writing.render_srt, "vtt": writing.render_vtt, "ass": writing.render_ass}
        return writers[format](cues)

    @property
    def with_text(self) -> list[tuple[Cue, Rules]]:
        return [(cue, rules) for cue, rules in self.ruled if cue.runs]


def _as_segment_has_it(cue: Cue, segment: Segment) -> Cue:
    start, end, name = milliseconds(segment.start), milliseconds(segment.end), speaker_name(segment)
    label = f"{name}: " if cue.label and name else ""
    return replace(cue, start=start, end=end, label=label, speaker=name)
