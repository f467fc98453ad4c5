"""Where sentences and clauses end."""

import re

# The full stop, exclamation mark and question mark, in their Latin and their CJK forms.
COMMON_SENTENCE_MARKS = tuple(".!?。\uff01\uff1f")
# With the ellipsis, and the marks of Arabic, Devanagari, Burmese and Khmer.
SENTENCE_MARKS = COMMON_SENTENCE_MARKS + tuple("…؟।॥။។")
CLAUSE_MARKS = tuple(",;:—\u2013、\uff0c\uff1b\uff1a،؛၊")
CLOSING_QUOTES = "\"'”\u2019» )]」』\uff09"  # and brackets, which may follow any of those marks

# English titles, which belong with the name after them.
TITLE = re.compile(r"(mrs?|ms|dr|st|prof)\.?", re.IGNORECASE)

_FINAL_MARK = re.compile(rf"[{''.join(SENTENCE_MARKS)}]\W*$")
_SHORT_CAPITALISED_WORD = re.compile(r"\b[A-Z][a-z]{0,2}\.$")


def has_sentence_mark(text: str) -> bool:
    """Whether the text ends in a mark that can end a sentence, perhaps inside quotes."""
    return bool(_FINAL_MARK.search(text))


def may_be_abbreviation(text: str) -> bool:
    """Whether the text ends like "Mr." or "J.". A sentence such as "No." does too."""
    return bool(_SHORT_CAPITALISED_WORD.search(text))


def ends_sentence(text: str) -> bool:
    """Whether a sentence ends here, for a caller that cannot tell if a pause follows."""
    return has_sentence_mark(text) and not may_be_abbreviation(text)
