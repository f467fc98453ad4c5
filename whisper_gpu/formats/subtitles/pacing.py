"""Gives cues the time to be read, from the pauses around them, and leaves no flicker between."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from whisper_gpu.formats.subtitles.cue import Cue
from whisper_gpu.formats.subtitles.rules import Rules, in_ticks


def lengthen(ruled: Sequence[tuple[Cue, Rules]], end: int) -> None:
    """Each cue grows only as far as the next, or as `end`, the recording's in milliseconds."""
    cues = [cue for cue, _ in ruled]
    starts = [*sorted(cue.start for cue in cues), max(end, *(cue.end for cue in cues))]
    for cue, own in ruled:
        wanted = cue.start + max(own.shortest, own.reading_time(cue))
        limit = starts[bisect_left(starts, cue.end)]
        cue.end = min(max(cue.end, wanted), cue.start + own.longest, limit)

    # Text that comes before its speech gives it away, so that is only for a cue that could not
    # otherwise be read, and for the last one, which cannot outlast the recording.
    ends = [0, *sorted(cue.end for cue in cues)]
    for cue, own in ruled:
        wanted = max(own.reading_time(cue), own.shortest if cue.end == starts[-1] else 0)
        limit = ends[bisect_right(ends, cue.start) - 1]
        cue.start = max(min(cue.start, cue.end - min(wanted, own.longest)), limit)


def close_gaps(ruled: Sequence[tuple[Cue, Rules]]) -> None:
    """A gap of a frame or so is seen as a flicker, so the cue before it stays until the next."""
    starts = sorted(cue.start for cue, _ in ruled)
    for cue, own in ruled:
        index, gap = bisect_left(starts, cue.end), in_ticks(own.min_gap)
        if index == len(starts) or not 0 < starts[index] - cue.end < gap:
            continue
        if starts[index] - cue.start <= own.longest:
            cue.end = starts[index]
        elif starts[index] - gap > cue.start:  # it may stay no longer, so the gap is widened
            cue.end = max(starts[index] - gap, starts[index - 1])
