"""Where two versions of a text differ, word by word."""

import re
from collections.abc import Sequence

from whisper_gpu.text.scripts import UNSPACED

_CHARACTER = UNSPACED.pattern
# Left for `re` to compile on first use, which spares the start of every command.
_TERM = rf"(?s)(?=.)\s*[^\w\s]*(?:{_CHARACTER}|(?:(?!{_CHARACTER})\w)*)[^\w\s]*"


def terms(text: str) -> list[str]:
    """Runs of letters, or single ones in a script without spaces, with the marks around them."""
    return re.findall(_TERM, text)


def bare(term: str) -> str:
    """A term is still the same when only its case or its marks have changed."""
    return "".join(filter(str.isalnum, term)).casefold()


def changes(old: Sequence[str], new: Sequence[str]) -> list[tuple[slice, slice]]:
    """The fewest edits that turn `old` into `new`: what each takes out, and what it puts in."""
    from rapidfuzz.distance import Levenshtein  # slow to import, and only an edit needs it

    found, old_stop, new_stop = [], 0, 0
    for same in Levenshtein.editops(old, new, score_hint=1).as_matching_blocks():
        if (same.a, same.b) != (old_stop, new_stop):
            found.append((slice(old_stop, same.a), slice(new_stop, same.b)))
        old_stop, new_stop = same.a + same.size, same.b + same.size
    return found
