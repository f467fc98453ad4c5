"""Who speaks when, as the RTTM files that diarization tools read and score."""

from whisper_gpu.errors import OptionError
from whisper_gpu.formats.text import one_line
from whisper_gpu.results import TranscriptData, Turn


def render_rttm(transcript: TranscriptData, title: str) -> str:
    """A line for each turn. Another program's transcript has none, so its segments serve."""
    if transcript.speakers is None:
        raise OptionError("rttm needs speakers, and this transcript has none: use diarize")
    turns = transcript.turns
    if turns is None:
        turns = [
            Turn(s.start, s.end, s.speaker, s.channel) for s in transcript.segments if s.speaker
        ]
    return "".join(
        f"SPEAKER {_field(title)} {(turn.channel or 0) + 1} {turn.start:.3f} "
        f"{turn.end - turn.start:.3f} <NA> <NA> {_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
        if turn.end > turn.start
    )


def _field(text: str) -> str:
    """Spaces part the fields, and the format has no quoting."""
    return "_".join(one_line(text).split()) or "_"
