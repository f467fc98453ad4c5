"""Keeping the times of words and segments inside bounds, and in order."""

from collections.abc import Iterable

from whisper_gpu.results import Segment, Word, timed_words

RESOLUTION = 0.01  # seconds, to which a result's times are rounded


def with_words(segment: Segment) -> list[Segment | Word]:
    return [segment, *timed_words(segment)]


def clamp(timed: Segment | Word, earliest: float, latest: float) -> None:
    """Afterwards, earliest <= start <= end <= latest."""
    timed.start = min(max(timed.start, earliest), latest)
    timed.end = min(max(timed.end, timed.start), latest)


def round_and_clamp(timed: Segment | Word, earliest: float, latest: float) -> None:
    timed.start, timed.end = round(timed.start, 2), round(timed.end, 2)
    clamp(timed, earliest, latest)


def put_in_order(words: Iterable[Word], earliest: float, latest: float) -> float:
    """Round the times, and start no word before the one before it ends. Returns the last end."""
    for word in words:
        round_and_clamp(word, earliest, latest)
        earliest = word.end
    return earliest


def fit_segments_to_words(segments: Iterable[Segment]) -> None:
    """Make each segment span its words. Words that are timed only for subtitles have no effect."""
    for segment in segments:
        if segment.words:
            segment.start, segment.end = segment.words[0].start, segment.words[-1].end
