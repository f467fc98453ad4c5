"""Raising quiet speech: the model hears it less well, and skips it beside a loud speaker."""

import numpy as np

from . import thresholds
from .excerpt import Excerpt, levels, n_chunks, runs


def levelled(excerpt: Excerpt) -> Excerpt:
    """The excerpt with its quiet speech louder. The gain changes only across pauses."""
    if not (phrases := runs(excerpt.speaking)):
        return excerpt
    level = levels(excerpt.chunks).clip(min=thresholds.FAINTEST_LEVEL)
    peaks = np.array([level[first:stop].max() for first, stop in phrases])
    loudest = peaks.max()
    overall = thresholds.USUAL_LEVEL / loudest if loudest < thresholds.QUIET_LEVEL else 1.0
    is_long = np.diff(phrases)[:, 0] >= n_chunks(thresholds.SHORTEST_PHRASE)
    is_quiet = is_long & (peaks < thresholds.QUIET_PHRASE * loudest)
    if overall == 1 and not is_quiet.any():
        return excerpt
    log_gains = np.log(np.where(is_quiet, thresholds.RAISED_PHRASE * loudest / peaks, 1.0))
    edges = np.subtract(phrases, (0, 1)).ravel()
    gains = overall * np.exp(np.interp(np.arange(len(excerpt)), edges, log_gains.repeat(2)))
    # A loud noise may lie in a pause, and must not be raised above the loudest speech.
    gains = np.minimum(gains, (overall * loudest / level).clip(min=1))
    return Excerpt(excerpt.chunks * gains.astype(np.float32)[:, None], excerpt.info)
