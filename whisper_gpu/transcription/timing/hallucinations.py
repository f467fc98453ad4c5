"""openai-whisper's test for text that the model made up in silence, which reads the word times."""

from collections.abc import Iterator, Sequence

from whisper_gpu.options import Options
from whisper_gpu.results import Segment

from ..speech.excerpt import Excerpt
from . import thresholds

_PUNCTUATION = Options.prepend_punctuations + Options.append_punctuations


def is_anomalous(segment: Segment) -> bool:
    """Whether the segment opens with words that are improbable, hurried or drawn out."""
    if not segment.words:
        return False
    words = [w for w in segment.words if w.word not in _PUNCTUATION][: thresholds.WORDS_JUDGED]
    score = sum(
        (word.probability < thresholds.IMPROBABLE_WORD)
        + thresholds.HURRY_WEIGHT * max(thresholds.HURRIED_WORD - (word.end - word.start), 0)
        + max(word.end - word.start - thresholds.DRAWN_OUT_WORD, 0)
        for word in words
    )
    return score >= min(thresholds.ANOMALY_SCORE, len(words) - 0.01)


def find_hallucinations(
    segments: Sequence[Segment],
    silence: float,
    last_speech: float,
    window: tuple[float, float],
    audio_end: float,
) -> Iterator[int]:
    """The indices of the anomalous segments that have `silence` seconds around them.

    The edges of the window count as silence, and so does an anomalous segment that follows.
    """
    spoken = [(index, segment) for index, segment in enumerate(segments) if segment.words]
    for place, (index, segment) in enumerate(spoken, start=1):
        following = spoken[place][1] if place < len(spoken) else None
        next_speech = following.words[0].start if following and following.words else audio_end
        after_silence = (
            segment.start - last_speech > silence
            or segment.start < silence
            or segment.start - window[0] < thresholds.WINDOW_EDGE
        )
        before_silence = (
            next_speech - segment.end > silence
            or (following is not None and is_anomalous(following))
            or window[1] - segment.end < thresholds.WINDOW_EDGE
        )
        if after_silence and before_silence and is_anomalous(segment):
            yield index
        last_speech = segment.end


def without_hallucinations(
    excerpt: Excerpt, segments: list[Segment], silence: float
) -> list[Segment]:
    """Drop an excerpt's hallucinations, unless the voice detector found speech under them."""
    found = set(find_hallucinations(segments, silence, 0, (0, excerpt.duration), excerpt.duration))
    return [
        s
        for index, s in enumerate(segments)
        if index not in found
        or excerpt.speech_seconds(s.start, s.end) > thresholds.SPOKEN_SHARE * (s.end - s.start)
    ]
