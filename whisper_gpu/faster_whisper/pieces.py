"""Parts of a recording, decoded together or apart as faster-whisper does, and timed on its clock.

Our own API would give each stretch of speech a window in sequential mode, which is slow and takes
away its context, and would let clips share a window in parallel mode, which mixes their texts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from whisper_gpu.audio import FRAMES_PER_SECOND, SAMPLE_RATE
from whisper_gpu.results import Segment, joined_segments

Span = tuple[float, float]  # its start and end, in seconds


def samples_of(samples: np.ndarray, spans: Sequence[Span]) -> np.ndarray:
    """The spans, end to end."""
    parts = [samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in spans]
    return parts[0] if len(parts) == 1 else np.concatenate([samples[:0], *parts])


def restored(segments: Iterable[Segment], spans: Sequence[Span]) -> Iterator[Segment]:
    """Move the segments of `samples_of(samples, spans)` to the times at which they were spoken."""
    starts = list(accumulate((end - start for start, end in spans[:-1]), initial=0.0))

    def moved(time: float, number: int) -> float:
        start, end = spans[number]
        return round(min(max(start + time - starts[number], start), end), 3)

    def span_at(time: float) -> int:
        return bisect_right(starts, time) - 1

    for segment in segments:
        for word in segment.words or ():
            number = span_at((word.start + word.end) / 2)  # no word reaches across a pause
            word.start, word.end = moved(word.start, number), moved(word.end, number)
        if segment.words:
            segment.start, segment.end = segment.words[0].start, segment.words[-1].end
        else:
            first = span_at(segment.start)
            last = max(bisect_left(starts, segment.end) - 1, first)
            segment.start, segment.end = moved(segment.start, first), moved(segment.end, last)
        window = segment.seek / FRAMES_PER_SECOND
        segment.seek = round(moved(window, span_at(window)) * FRAMES_PER_SECOND)
        yield segment


def whole_clip(segments: Sequence[Segment], clip: Span, *, has_words: bool) -> Segment:
    """Programs pair clips, such as speakers' turns, with the segments, so silence has one too."""
    start, end = clip
    if not segments:
        return Segment(start=start, end=end, text="", words=[] if has_words else None)
    joined = joined_segments(segments)
    if not joined.words:
        joined.start, joined.end = start, end
    return joined
