"""New times for subtitles, from the times at which their words were heard.

Cues are not simply put on their words. That would lose the subtitler's timing, and would leave out
signs, sounds and loosely worded lines. Instead the file's clock is mapped to the recording's, by
one rate and by an offset that changes at each cut.
"""

from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whisper_gpu.results import Segment

from . import thresholds
from .script import ScriptWord


class _Scene(NamedTuple):
    """Cues with no cut between them."""

    first: int  # the first and the last whose opening word was matched
    last: int
    offset: float  # seconds


def retime(cues: list[Segment], words: list[list[ScriptWord]], duration: float) -> str:
    """Move the cues, which are in order of their starts and have these words. Gives a note."""
    old = [(cue.start, cue.end) for cue in cues]
    spoken = [[word for word in own if word.is_spoken] for own in words]
    known = [i for i, own in enumerate(words) if own and own[0].is_matched]
    known = known or [i for i, own in enumerate(spoken) if own]
    said = np.array([spoken[i][0].start for i in known])
    rate, scenes = _fit(known, np.array([old[i][0] for i in known]), said)

    def moved(index: int, scene: _Scene) -> tuple[float, float]:
        return rate * old[index][0] + scene.offset, rate * old[index][1] + scene.offset

    for scene in scenes:
        for i in range(scene.first, scene.last + 1):
            cues[i].start, cues[i].end = moved(i, scene)

    # A cue between two scenes belongs to one of them, or to a part that was cut out.
    for before, after in pairwise([None, *scenes, None]):
        earliest = cues[before.last].end if before else 0
        latest = cues[after.first].start if after else duration
        for i in range(before.last + 1 if before else 0, after.first if after else len(cues)):
            spans = [moved(i, scene) for scene in (before, after) if scene]
            if spoken[i]:
                span = min(spans, key=lambda span: abs(span[0] - spoken[i][0].start))
            elif before and fmean(spans[0]) <= latest:
                span = spans[0]
            else:
                span = spans[-1] if after and fmean(spans[-1]) >= earliest else (latest, latest)
            cues[i].start, cues[i].end = span

    for cue, own in zip(cues, spoken, strict=True):
        _move_to_words(cue, [word for word in own if word.is_matched])
        cue.start, cue.end = (round(min(max(t, 0), duration), 3) for t in (cue.start, cue.end))
    _keep_gaps(cues, old)
    return _described(rate, scenes, cues, old)


def _fit(known: list[int], shown: np.ndarray, said: np.ndarray) -> tuple[float, list[_Scene]]:
    """`shown` and `said` have the old start of each known cue, and that of its speech."""
    # A first rate comes from cues that lie so near each other that few pairs straddle a cut.
    rate = _rate([(shown, said)], most_apart=10)
    offsets = np.pad(said - rate * shown, thresholds.NEIGHBOURS // 2, mode="reflect")
    smooth = np.median(sliding_window_view(offsets, thresholds.NEIGHBOURS), axis=1)
    cuts = np.flatnonzero(np.abs(np.diff(smooth)) > thresholds.CUT) + 1
    spans = list(pairwise([0, *cuts.tolist(), len(known)]))

    rate = _rate([(shown[a:b], said[a:b]) for a, b in spans], most_apart=len(known))
    return rate, [
        _Scene(known[a], known[b - 1], float(np.median(said[a:b] - rate * shown[a:b])))
        for a, b in spans
    ]


def _rate(parts: list[tuple[np.ndarray, np.ndarray]], most_apart: int) -> float:
    """The median of the slopes between pairs of cues within each part."""
    slopes = []
    for shown, said in parts:
        apart = max(min(len(shown) // 3, most_apart), 1)
        runs, rises = shown[apart:] - shown[:-apart], said[apart:] - said[:-apart]
        slopes += (rises[runs > 0] / runs[runs > 0]).tolist()
    rate = float(np.median(slopes)) if len(slopes) >= thresholds.NEIGHBOURS else 1.0
    return rate if thresholds.RATES[0] <= rate <= thresholds.RATES[1] else 1.0


def _move_to_words(cue: Segment, matched: list[ScriptWord]) -> None:
    """A cue that was mistimed by itself does not move with the others."""
    if not matched:
        return
    start, end = matched[0].start, matched[-1].end
    if max(cue.start - start, end - cue.end) > thresholds.TOLERANCE:
        cue.start, cue.end = start, max(end, start + cue.end - cue.start)


def _keep_gaps(cues: list[Segment], old: list[tuple[float, float]]) -> None:
    """Cues that followed one another still do."""
    shown = [(cue, span) for cue, span in zip(cues, old, strict=True) if cue.end > cue.start]
    for (cue, (_, old_end)), (following, (old_start, _)) in pairwise(shown):
        gap = old_start - old_end
        if gap < 0 or not (cue.text and following.text):
            continue
        end = round(following.start - min(gap, thresholds.CHAINED), 3)
        is_chained = gap <= thresholds.CHAINED and end - cue.end < thresholds.TOLERANCE
        if cue.start < end and (end < cue.end or is_chained):
            cue.end = end


def _described(
    rate: float, scenes: list[_Scene], cues: list[Segment], old: list[tuple[float, float]]
) -> str:
    shift = cues[scenes[0].first].start - old[scenes[0].first][0]
    parts = [f"the first cues were moved by {shift:+.2f} s"]
    if abs(rate - 1) * (old[-1][1] - old[0][0]) > thresholds.CUT:
        parts.append(f"the file's clock was stretched by {rate - 1:+.2%}")
    if scenes[1:]:
        parts.append(
            f"the offset changes {len(scenes) - 1} times"
            if scenes[2:]
            else "the offset changes once"
        )
    return ", ".join(parts)
