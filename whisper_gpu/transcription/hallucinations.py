"""openai-whisper's test for text that the model made up in silence, from its word times."""

from collections.abc import Iterator, Sequence

from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Word

_PUNCTUATION = Options.prepend_punctuations + Options.append_punctuations
_WORDS_JUDGED = 8
_WINDOW_EDGE = 2.0  # seconds; what lies beyond an edge is unknown, and counts as silence


def is_odd(segment: Segment) -> bool:
    """Whether the segment opens with words that are improbable, hurried or drawn out."""
    if not segment.words:
        return False
    words = [word for word in segment.words if word.word not in _PUNCTUATION][:_WORDS_JUDGED]
    oddness = sum(_oddness(word) for word in words)
    return oddness >= min(3, len(words) - 0.01)


def _oddness(word: Word) -> float:
    length = word.end - word.start
    return (word.probability < 0.15) + 15 * max(0.133 - length, 0) + max(length - 2.0, 0)


def odd_in_silence(
    segments: Sequence[Segment],
    silence: float,
    *,
    last_speech: float,
    start: float,
    audio_end: float,
    window_end: float,
) -> Iterator[int]:
    """The indices of a window's odd segments with `silence` seconds, or more oddness, around."""
    spoken = [(index, segment) for index, segment in enumerate(segments) if segment.words]
    for place, (index, segment) in enumerate(spoken, start=1):
        following = spoken[place][1] if place < len(spoken) else None
        next_speech = following.words[0].start if following and following.words else audio_end
        after_silence = (
            segment.start - last_speech > silence
            or segment.start < silence
            or segment.start - start < _WINDOW_EDGE
        )
        before_silence = (
            next_speech - segment.end > silence
            or (following is not None and is_odd(following))
            or window_end - segment.end < _WINDOW_EDGE
        )
        if after_silence and before_silence and is_odd(segment):
            yield index
        last_speech = segment.end
