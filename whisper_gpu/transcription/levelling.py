"""Raising quiet speech: the model hears it less well, and skips it beside a loud speaker."""

import numpy as np

from whisper_gpu.transcription.excerpt import Excerpt, n_chunks, runs
from whisper_gpu.transcription.voice import levels

# A phrase's level is the root mean square of its loudest chunk.
_USUAL_LEVEL = 0.25  # of speech whose peaks come near full scale
_QUIET_EXCERPT = 0.5  # times the usual level
_QUIET_PHRASE = 0.2  # times the loudest one: -14 dB, by which one speaker's phrases seldom differ
_RAISED_PHRASE = 0.5  # likewise
_FAINTEST = 1e-4  # anything fainter is not raised further
_SHORTEST_PHRASE = n_chunks(0.5)  # less may be a breath or a click


def levelled(excerpt: Excerpt) -> Excerpt:
    """The excerpt with its quiet speech louder. The gain changes only across pauses."""
    if not (phrases := runs(excerpt.speaking)):
        return excerpt
    level = levels(excerpt.chunks).clip(min=_FAINTEST)
    peaks = np.array([level[first:stop].max() for first, stop in phrases])
    loudest = peaks.max()
    overall = _USUAL_LEVEL / loudest if loudest < _QUIET_EXCERPT * _USUAL_LEVEL else 1.0
    is_quiet = (peaks < _QUIET_PHRASE * loudest) & (np.diff(phrases)[:, 0] >= _SHORTEST_PHRASE)
    if overall == 1 and not is_quiet.any():
        return excerpt
    log_gains = np.log(np.where(is_quiet, _RAISED_PHRASE * loudest / peaks, 1.0)).repeat(2)
    edges = np.subtract(phrases, (0, 1)).ravel()
    gains = overall * np.exp(np.interp(np.arange(len(excerpt)), edges, log_gains))
    # A loud sound that is not speech may lie in a pause.
    gains = np.minimum(gains, (overall * loudest / level).clip(min=1))
    return Excerpt(excerpt.chunks * gains.astype(np.float32)[:, None], excerpt.facts)
