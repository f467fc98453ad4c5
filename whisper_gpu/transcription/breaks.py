"""Where a run of text tokens may be divided, to match a pause in the audio."""

import unicodedata
from itertools import pairwise

from whisper_gpu.tokenizer import Tokenizer

# The alignment puts a break at either edge of a pause, so other breaks can be about as near.
# These many seconds are added to a break's distance.
_NO_PUNCTUATION_COST = 0.3
_NO_SPACE_COST = 0.6
_SPACED_CLOSERS = tuple(f" {mark}".encode() for mark in "?!:;»")  # as French writes them


def break_costs(tokenizer: Tokenizer, text: list[int]) -> dict[int, float]:
    """The places where the text may be broken: never inside a character, or before a mark.

    The two ends, and the places after punctuation, cost nothing.
    """
    costs = {0: 0.0, len(text): 0.0}
    pieces = tokenizer.pieces(text)
    is_spaced = sum(piece.startswith(b" ") for piece in pieces[1:]) > len(pieces) / 4
    for index, (before, piece) in enumerate(pairwise(pieces), start=1):
        is_continuation = not piece or piece[0] & 0xC0 == 0x80
        if piece.startswith(_SPACED_CLOSERS):
            continue
        if piece.startswith(b" "):
            costs[index] = 0.0 if _ends_in_punctuation(before) else _NO_PUNCTUATION_COST
        elif not (is_spaced or is_continuation or _ends_in_punctuation(piece)):
            costs[index] = 0.0 if _ends_in_punctuation(before) else _NO_SPACE_COST
    return costs


def _ends_in_punctuation(piece: bytes) -> bool:
    return bool(piece) and unicodedata.category(piece.decode(errors="replace")[-1]).startswith("P")
