"""Characters and words in a run of tokens.

These functions take `pieces`: each token's bytes, which may begin or end inside a character.
"""

import codecs
import functools
import string
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

Break = Literal["punctuation", "space", "character"]

_SPACED_CLOSERS = tuple(f" {mark}".encode() for mark in "?!:;»")  # as French writes them
_Utf8 = codecs.getincrementaldecoder("utf-8")


class TokenWord(NamedTuple):
    text: str
    first: int  # the range of its tokens
    stop: int


def decode_pieces(pieces: Iterable[bytes]) -> list[str]:
    """The text of each piece. A character that spans several goes whole to the last of them."""
    return list(map(_Utf8("ignore").decode, pieces))


def split_words(runs: Sequence[Sequence[bytes]], *, spaced: bool) -> list[list[TokenWord]]:
    """The words of each run of pieces, with the tokens numbered through all the runs.

    A word starts at a space or a punctuation mark. In a language that is not `spaced`, a word is
    the shortest run of tokens that ends between two characters.
    """
    unfinished_character, stop = b"", 0
    words_of_runs = []
    for pieces in runs:
        words: list[TokenWord] = []
        text, first, end_of_run = "", stop, stop + len(pieces)
        for piece in pieces:
            whole = unfinished_character + piece
            characters, n_decoded = codecs.utf_8_decode(whole, "ignore", False)
            text, stop, unfinished_character = text + characters, stop + 1, whole[n_decoded:]
            if not text or (unfinished_character and stop < end_of_run):
                continue
            if words and spaced and text[0] != " " and text not in string.punctuation:
                words[-1] = TokenWord(words[-1].text + text, words[-1].first, stop)
            else:
                words.append(TokenWord(text, first, stop))
            text, first = "", stop
        words_of_runs.append(words)
    return words_of_runs


def find_breaks(pieces: Sequence[bytes]) -> dict[int, Break]:
    """The indices at which the pieces may be divided, and what kind of break each is.

    No break lies inside a character or before a mark. The two ends count as punctuation.
    """
    breaks: dict[int, Break] = {0: "punctuation", len(pieces): "punctuation"}
    is_spaced = sum(piece.startswith(b" ") for piece in pieces[1:]) > len(pieces) / 4
    for index, (before, piece) in enumerate(pairwise(pieces), start=1):
        if piece.startswith(_SPACED_CLOSERS):
            continue
        if piece.startswith(b" "):
            breaks[index] = "punctuation" if ends_in_punctuation(before) else "space"
        elif not (is_spaced or _continues_character(piece) or ends_in_punctuation(piece)):
            breaks[index] = "punctuation" if ends_in_punctuation(before) else "character"
    return breaks


def end_of_character(pieces: Sequence[bytes], index: int) -> int:
    """The first index after this one that does not lie inside a character."""
    later = range(index + 1, len(pieces))
    return next((i for i in later if not _continues_character(pieces[i])), len(pieces))


def spoken_length(text: bytes) -> int:
    """The length in bytes, with a digit counted as four letters, which take as long to say."""
    return len(text) + 3 * (len(text) - len(text.translate(None, b"0123456789")))


@functools.lru_cache(maxsize=4096)
def ends_in_punctuation(piece: bytes) -> bool:
    return bool(piece) and unicodedata.category(piece.decode(errors="replace")[-1]).startswith("P")


def _continues_character(piece: bytes) -> bool:
    return not piece or piece[0] & 0xC0 == 0x80
