"""Scripts that are written without spaces, and where a line may break in any script."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# The languages whose words openai-whisper does not look for between spaces.
UNSPACED_LANGUAGES = frozenset({"zh", "ja", "th", "lo", "my", "yue"})

UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u2e80-\u312f\u31f0-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"  # Han, kana
)
# Besides combining marks and closing punctuation, these cannot start a line: small kana, length
# and repeat signs, and vowels that are written after their consonant.
_NEVER_FIRST = frozenset("ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮーゝゞヽヾ々ะาำๆະາຳ")
# Besides opening punctuation, these cannot end one: vowels that are written before their
# consonant, and the signs that stack two consonants.
_NEVER_LAST = frozenset("เแโใไເແໂໃໄ\u1039\u17d2")
_CLOSING = frozenset("!?:;»%.,…")  # French sets some of these off with a space
_OPENING = frozenset("«¿¡-")


def unbreakable_pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces between which a line may break, each with whether a space comes before it.

    A piece is a word with its punctuation or, in a script without spaces, about one character.
    """
    for word in _spaced_words(text):
        if not UNSPACED.search(word):
            yield word, True
            continue
        cuts = [i for i in range(1, len(word)) if _may_break(word[i - 1], word[i])]
        for first, stop in pairwise([0, *cuts, len(word)]):
            yield word[first:stop], first == 0


def _spaced_words(text: str) -> list[str]:
    """Split at spaces, but keep a mark that stands alone with the word that it belongs to."""
    words: list[str] = []
    for word in text.split(" "):
        belongs = words and (word in _CLOSING or words[-1] in _OPENING)
        if belongs and not UNSPACED.search(words[-1] + word):
            words[-1] += " " + word
        else:
            words.append(word)
    return words


def _may_break(before: str, after: str) -> bool:
    return bool(
        UNSPACED.search(before + after)
        and before not in _NEVER_LAST
        and after not in _NEVER_FIRST
        and unicodedata.category(before) not in ("Ps", "Pi", "Cf")
        and unicodedata.category(after) not in ("Pe", "Pf", "Po", "Mn", "Mc", "Me", "Cf")
    )
