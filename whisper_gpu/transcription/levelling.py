"""Raising a quiet speaker, whom the model takes for background beside a loud one."""

import numpy as np

from whisper_gpu.transcription.excerpt import Excerpt, n_chunks, runs
from whisper_gpu.transcription.voice import levels

# Shares of the level of the excerpt's loudest chunk of speech.
_QUIET = 0.2  # -14 dB; one speaker's phrases seldom differ by as much
_RAISED_TO = 0.5
_MAX_GAIN = 100.0
_SHORTEST_PHRASE = n_chunks(0.5)  # less may be a breath or a click


def levelled(excerpt: Excerpt) -> Excerpt:
    """The excerpt with its quiet phrases louder. The gain changes only across pauses."""
    phrases = runs(excerpt.speaking)
    if len(phrases) < 2:
        return excerpt
    level = levels(excerpt.chunks)
    peaks = np.array([level[first:stop].max() for first, stop in phrases])
    shares = (peaks / (peaks.max() + 1e-9)).clip(min=_RAISED_TO / _MAX_GAIN)
    is_quiet = (shares < _QUIET) & (np.diff(phrases)[:, 0] >= _SHORTEST_PHRASE)
    if not is_quiet.any():
        return excerpt
    log_gains = np.log(np.where(is_quiet, _RAISED_TO / shares, 1.0)).repeat(2)
    edges = np.subtract(phrases, (0, 1)).ravel()
    gains = np.exp(np.interp(np.arange(len(excerpt)), edges, log_gains))
    # A loud sound that is not speech may lie in the pause beside a quiet phrase.
    gains = np.minimum(gains, (peaks.max() / (level + 1e-9)).clip(min=1))
    return Excerpt(excerpt.chunks * gains.astype(np.float32)[:, None], excerpt.facts)
