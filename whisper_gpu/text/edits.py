"""Changes to a text, and the marks and capitals around the words that they delete."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from .sentences import CLOSING_QUOTES, SENTENCE_MARKS

_COMMAS = ",\uff0c、"
_NEXT_WORD = re.compile(r"\s*(\w+)")


class Edit(NamedTuple):
    start: int  # the range of characters that gives way to the text
    stop: int
    text: str


def capitalising(text: str, place: int) -> list[Edit]:
    """The edit, if one is needed, that lets the word at this place open a sentence."""
    word = _NEXT_WORD.match(text, place)
    if not (word and word[1].islower()):  # "iPhone" keeps its own spelling
        return []
    return [Edit(word.start(1), word.start(1) + 1, word[1][0].upper())]


def tidied(text: str, edits: Iterable[Edit]) -> list[Edit]:
    """The edits, in order, with those that keep a sentence whole where a word of it is deleted.

    Such a word takes the marks after it along. If it closed its sentence, the word before gets
    them. If it opened its sentence, the word after gets its capital.
    """
    result: dict[int, Edit] = {}  # by start
    kept, done = "", 0  # the new text so far, and how much of the old one that is
    last = 0  # where the edit or the character starts that ends `kept`
    owes_capital = False
    for start, stop, new in edits:
        if (start := max(start, done)) >= stop:  # a mark that has gone with its word
            continue
        if text[done:start].strip():
            capital = capitalising(text, done) if owes_capital else []
            result |= {edit.start: edit for edit in capital}
            kept, last, owes_capital = kept + text[done:start], start - 1, False
        if new:
            new = new[0].upper() + new[1:] if owes_capital and new.islower() else new
            kept, last, owes_capital = kept + new, start, False
        else:
            marks = "".join(takewhile((*SENTENCE_MARKS, *_COMMAS).__contains__, text[stop:]))
            stop += len(marks)
            if not kept or kept.rstrip(CLOSING_QUOTES).endswith(SENTENCE_MARKS):
                owes_capital |= text[start:stop].lstrip()[:1].isupper()
            elif marks.endswith(SENTENCE_MARKS) and not text[stop:].lstrip()[:1].islower():
                before = result.get(last, Edit(last, last + 1, text[last]))
                result[last] = before._replace(text=before.text.rstrip(_COMMAS) + marks)
                kept += marks
        result[start], done = Edit(start, stop, new), stop
    return sorted([*result.values(), *(capitalising(text, done) if owes_capital else [])])
