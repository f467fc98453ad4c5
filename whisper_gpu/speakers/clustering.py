"""From the embeddings of pieces to the people who spoke them.

In each half hour, pieces are linked into tight groups, groups with like means are merged, and what
remains too small is dropped. Linking takes time and memory by the square of its pieces, so it can
see no more. Then the groups of all half hours are merged, which gives a person one label.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from whisper_gpu.voices import MOST_SPEAKERS

from . import thresholds
from .chunks import FRAME_SECONDS, PIECE_FRAMES
from .extraction import Speech

_LINKED_AT_ONCE = 1000  # pieces
_NEVER = -np.inf  # the similarity of groups that must stay apart


class _Attempt(NamedTuple):
    stricter: float  # added to the similarities that link and merge; 1 leaves every piece alone
    keeps_small: bool  # whether a group counts however little speech it has


# These are tried in turn until there are as many speakers as the caller says. Two like voices are
# sought before a brief one.
_ATTEMPTS = [
    *(_Attempt(stricter, keeps_small=False) for stricter in (0, 0.05, 0.1, 0.15)),
    *(_Attempt(stricter, keeps_small=True) for stricter in (0, 0.15, 0.3, 1)),
]


class Voice(NamedTuple):
    """A group of pieces."""

    total: np.ndarray  # the sum of their embeddings, each times its seconds
    seconds: float
    channel: int = 0


def find_voices(channels: Sequence[Speech], least: int = 1, most: int | None = None) -> list[Voice]:
    """Each belongs to one channel. There are fewer than `least` only for lack of speech."""
    voices: list[Voice] = []
    for attempt in _ATTEMPTS:
        voices = [
            voice
            for channel, speech in enumerate(channels)
            for voice in _channel_voices(speech, channel, attempt)
        ]
        if len(voices) >= least or not voices:
            break
        most = least  # a stricter attempt should find no more than was asked for
    return _at_most(voices, most or len(voices))


def assign(speech: Speech, channel: int, voices: Sequence[Voice]) -> np.ndarray:
    """For each of a channel's pieces, the index of the voice that it is most like."""
    own = np.flatnonzero([voice.channel == channel for voice in voices])
    if not len(own):
        return np.empty(0, int)
    return own[(speech.embeddings @ _directions([voices[n] for n in own.tolist()]).T).argmax(1)]


def similarities(voices: Sequence[Voice], others: Sequence[Voice]) -> np.ndarray:
    """The cosines that their means would have with unlimited speech: (voices, others)."""
    return _corrected(voices) @ _corrected(others).T


def _channel_voices(speech: Speech, channel: int, attempt: _Attempt) -> list[Voice]:
    if not speech.pieces:
        return []
    firsts, stops, n_alone = np.array(speech.pieces).T
    is_reliable = n_alone * FRAME_SECONDS >= thresholds.RELIABLE
    used = np.flatnonzero(is_reliable | (not is_reliable.any()))
    seconds = (stops - firsts) * FRAME_SECONDS
    same_group = thresholds.SAME_GROUP + attempt.stricter
    same_speaker = thresholds.SAME_SPEAKER + attempt.stricter
    groups = []
    for part in np.array_split(used, math.ceil(len(used) / _LINKED_AT_ONCE)):
        merged = _merge(_link(speech.embeddings[part], seconds[part], same_group), same_speaker)
        # Strays go here: summed over ten hours, they would have as much speech as a guest does.
        groups += _within_limit(merged) if attempt.keeps_small else _without_strays(merged)
    voices = _merge(groups, same_speaker)
    voices = _within_limit(voices) if attempt.keeps_small else voices
    return [voice._replace(channel=channel) for voice in voices]


def _link(embeddings: np.ndarray, seconds: np.ndarray, threshold: float) -> list[Voice]:
    labels = np.ones(1, int)
    if len(embeddings) > 1:
        distances = squareform((1 - embeddings @ embeddings.T).clip(min=0), checks=False)
        labels = fcluster(linkage(distances, "average"), max(1 - threshold, 0), "distance")
    members = (labels == np.unique(labels)[:, None]) * seconds  # (groups, pieces)
    return list(map(Voice, members @ embeddings, members.sum(1)))


def _merge(groups: list[Voice], threshold: float) -> list[Voice]:
    """Join the likest two, again and again, while they reach the threshold."""
    groups, means, is_left = list(groups), _corrected(groups), np.ones(len(groups), bool)
    scores = means @ means.T
    np.fill_diagonal(scores, _NEVER)
    while scores.max() >= threshold:
        kept, gone = divmod(int(scores.argmax()), len(groups))
        groups[kept], is_left[gone] = _joined(groups[kept], groups[gone]), False
        means[kept] = _corrected([groups[kept]])[0]
        scores[kept] = scores[:, kept] = np.where(is_left, means @ means[kept], _NEVER)
        scores[gone] = scores[:, gone] = scores[kept, kept] = _NEVER
    return [group for group, stays in zip(groups, is_left, strict=True) if stays]


def _within_limit(groups: list[Voice]) -> list[Voice]:
    """The largest. A strict attempt leaves thousands, and joining takes time by their cube."""
    return sorted(groups, key=lambda group: -group.seconds)[:MOST_SPEAKERS]


def _without_strays(groups: list[Voice]) -> list[Voice]:
    """Drop tiny groups, and minor ones that resemble a larger: a person's laughter, or whisper."""
    minor = min(thresholds.MINOR_SHARE * sum(g.seconds for g in groups), thresholds.MINOR_SPEECH)
    largest, *others = sorted(groups, key=lambda group: -group.seconds)
    speakers = [largest]  # however small, since even one word has a speaker
    for group in (group for group in others if group.seconds >= thresholds.LEAST_SPEECH):
        if group.seconds >= minor or similarities([group], speakers).max() < thresholds.UNLIKE:
            speakers.append(group)
    return speakers


def _at_most(voices: list[Voice], most: int) -> list[Voice]:
    """Join by Ward's criterion, under which a small odd group goes before two like people do."""
    while len(voices) > most:
        directions = _directions(voices)
        seconds, channels = np.array([voice[1:] for voice in voices]).T
        costs = (1 - directions @ directions.T) / np.add.outer(1 / seconds, 1 / seconds)
        costs[(channels != channels[:, None]) | np.eye(len(voices), dtype=bool)] = np.inf
        if np.isinf(costs.min()):
            break
        pair = divmod(int(costs.argmin()), len(voices))
        joined = _joined(voices[pair[0]], voices[pair[1]])
        voices = [voice for n, voice in enumerate(voices) if n not in pair] + [joined]
    return voices


def _joined(one: Voice, other: Voice) -> Voice:
    return Voice(one.total + other.total, one.seconds + other.seconds, one.channel)


def _directions(voices: Sequence[Voice]) -> np.ndarray:
    totals = np.array([voice.total for voice in voices])
    return totals / np.linalg.norm(totals, axis=1, keepdims=True)


def _corrected(voices: Sequence[Voice]) -> np.ndarray:
    """Directions, lengthened by as much as the noise in a mean of few pieces shrinks its cosines.

    That is Spearman's correction for attenuation, with the reliability of a mean of n pieces.
    """
    n = (np.array([voice.seconds for voice in voices]) / (PIECE_FRAMES * FRAME_SECONDS)).clip(min=1)
    reliability = n * thresholds.PIECE_SIMILARITY / (1 + (n - 1) * thresholds.PIECE_SIMILARITY)
    return _directions(voices) / np.sqrt(reliability)[:, None]
