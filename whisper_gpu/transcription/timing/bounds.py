"""Keeping the times of words and segments inside bounds, and in order."""

from collections.abc import Iterable

from whisper_gpu.results import Segment, Word, timed_words

RESOLUTION = 0.01  # seconds, to which a result's times are rounded


def with_words(segment: Segment) -> list[Segment | Word]:
    return [segment, *timed_words(segment)]


def place(timed: Segment | Word, start: float, end: float, earliest: float, latest: float) -> None:
    """Afterwards, earliest <= start <= end <= latest.

    Every word comes here several times, on the engine's thread, and items are faster than fields.
    """
    if not earliest <= start <= end <= latest:
        start = min(max(start, earliest), latest)
        end = min(max(end, start), latest)
    timed["start"], timed["end"] = start, end


def clamp(timed: Segment | Word, earliest: float, latest: float) -> None:
    place(timed, timed["start"], timed["end"], earliest, latest)


def round_and_clamp(timed: Segment | Word, earliest: float, latest: float) -> None:
    place(timed, round(timed["start"], 2), round(timed["end"], 2), earliest, latest)


def put_in_order(words: Iterable[Word], earliest: float, latest: float) -> float:
    """Round the times, and start no word before the one before it ends. Returns the last end."""
    for word in words:
        round_and_clamp(word, earliest, latest)
        earliest = word["end"]
    return earliest


def fit_segments_to_words(segments: Iterable[Segment]) -> None:
    """Make each segment span its words. Words that are timed only for subtitles have no effect."""
    for segment in segments:
        if segment.words:
            segment.start, segment.end = segment.words[0].start, segment.words[-1].end
