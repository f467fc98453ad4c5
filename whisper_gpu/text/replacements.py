"""Finding the spellings that a user wants changed."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

import regex  # its \w takes in combining marks, which Indic scripts need

from .edits import Edit, tidied
from .scripts import UNSPACED
from .sentences import ends_sentence

# Spellings are compared unit by unit, so that only whole words match. A unit is a number, a word,
# or one character of anything else. "Jon" is found in "Jon's", but "won" is not found in "won't".
_UNIT = regex.compile(
    rf"\d+(?:[.,]\d+)+|(?:(?!{UNSPACED.pattern})\w)+(?:['\u2019]t\b)?|\S\p{{M}}*",
)


class Replacements:
    """Pairs of an old and a new spelling. A small letter in an old one also matches a capital."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = defaultdict[tuple[str, ...], list[tuple[str, str]]](list)
        # Of two that differ only in case, the one with capitals sorts first and so is tried first.
        for old, new in sorted(pairs):
            self._pairs[_keys(old)].append((old, new))
        self._beginnings = {keys[:n] for keys in self._pairs for n in range(1, len(keys))}
        self._longest = max(map(len, self._pairs), default=0)  # units

    def edits(self, text: str) -> list[Edit]:
        return tidied(text, self._matches(text))

    def _matches(self, text: str) -> Iterator[Edit]:
        """From left to right, with the longest match at each place. No text is replaced twice."""
        units, keys, done = list(_UNIT.finditer(text)), _keys(text), 0
        for first, unit in enumerate(units):
            start = unit.start()
            for last in reversed(range(first, min(first + self._longest, len(units)))):
                stop = units[last].end()
                for old, new in self._pairs.get(keys[first : last + 1], ()):
                    if start >= done and _has_capitals_of(old, text[start:stop]):
                        edit = _edit(text, start, stop, new)
                        yield edit
                        done = edit.stop

    def may_continue(self, text: str) -> bool:
        """Whether the text ends with the first part of an old spelling."""
        keys = _keys(text)
        return any(keys[-n:] in self._beginnings for n in range(1, self._longest))


def _keys(text: str) -> tuple[str, ...]:
    return tuple(_plain(unit).casefold() for unit in _UNIT.findall(text))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u2019", "'").replace(" ", "")


def _has_capitals_of(old: str, found: str) -> bool:
    return all(a == b for a, b in zip(_plain(old), _plain(found), strict=False) if a.isupper())


def _edit(text: str, start: int, stop: int, new: str) -> Edit:
    before = text[:start]
    if not new:  # what is deleted takes its space along
        return Edit(len(before.rstrip()), stop, "")
    if text.startswith(new, start) and start + len(new) > stop + 1 and " " in new:
        return Edit(start, start + len(new), new)  # "Jon Smith" stays, if "Jon" is to become that
    opens_sentence = not before.strip() or ends_sentence(before)
    if opens_sentence and text[start].isupper() and new.islower():
        new = new[0].upper() + new[1:]
    return Edit(start, stop, new)
