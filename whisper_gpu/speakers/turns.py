"""Pieces, once each has its speaker, joined into turns."""

from collections.abc import Sequence
from typing import NamedTuple

from . import thresholds
from .chunks import FRAME_SECONDS, Piece


class Stretch(NamedTuple):
    """A turn whose speaker is still the index of a voice. Times are in seconds."""

    start: float
    end: float
    voice: int


def join_pieces(pieces: Sequence[Piece], voices: Sequence[int]) -> list[Stretch]:
    """In order of their starts. Those of one voice never overlap."""
    turns: list[Stretch] = []
    latest: dict[int, int] = {}  # each voice's last turn
    for piece, voice in sorted(zip(pieces, voices, strict=True)):
        start, end = piece.first * FRAME_SECONDS, piece.stop * FRAME_SECONDS
        if (index := latest.get(voice)) is not None:
            before = turns[index]
            is_answered = turns[-1].start >= before.end
            if start - before.end <= (0 if is_answered else _longest_pause(before)):
                turns[index] = before._replace(end=max(before.end, end))
                continue
        latest[voice] = len(turns)
        turns.append(Stretch(start, end, voice))
    return turns


def _longest_pause(turn: Stretch) -> float:
    least, most = thresholds.TURN_PAUSE_LIMITS
    return min(max(thresholds.TURN_PAUSE_SHARE * (turn.end - turn.start), least), most)
