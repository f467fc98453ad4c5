"""Where sentences and clauses end, and which full stops end neither.

`following` is the text after the place in question, or empty if that is not known yet.
"""

import re

# The full stop, exclamation mark and question mark, in their Latin and their CJK forms.
COMMON_SENTENCE_MARKS = tuple(".!?。\uff01\uff1f")
# With the ellipsis, and the marks of Arabic, Devanagari, Burmese and Khmer.
SENTENCE_MARKS = COMMON_SENTENCE_MARKS + tuple("…؟।॥။។")
CLAUSE_MARKS = tuple(",;:—\u2013、\uff0c\uff1b\uff1a،؛၊")
CLOSING_QUOTES = "\"'”“\u2019»« )]」』\uff09"  # and brackets, which may follow any of those marks
_OPENING_QUOTES = "\"'“„\u2018«»([¿¡"

# The model writes these titles with a full stop or without one.
_TITLE = re.compile(r"Mrs?|Ms|Dr|Prof|Mme|Mlle")
# Abbreviations that lead on to something, and so never end a sentence.
_LEADING = re.compile(r"vs?|cf|e\.g|i\.e|z\.b|d\.h|bzw|ggf|inkl|vgl|sog|approx", re.IGNORECASE)
# Abbreviations that stand before a number. Several are also words, which can end a sentence.
_BEFORE_NUMBER = re.compile(
    r"nos?|nr|núm|vol|fig|ch|sec|art|abs|pp?|ca|tel|ext|jan|feb|mar|apr|aug|sept?|oct|nov|dec",
    re.IGNORECASE,
)
# Abbreviations that are part of a name, and dotted ones such as "U.S." and "p.m.".
_IN_NAME = re.compile(
    rf"{_TITLE.pattern}|Ste?|Mt|Ft|Rev|Gen|Col|Capt|Lt|Sgt|Sen|Rep|Gov|Pres|Hon|Jr|Sr|Inc|Ltd|Corp"
    r"|Co|Bros|Hr|Fr|Sra|Srta|Dra|Sig|Dott|Ing|Mag|Dhr|Mevr|(?:[^\W\d]{1,2}\.-?)+[^\W\d]"
)
_LETTER_AND_STOP = re.compile(r"[^\W\d]\.")
# Many languages write "3rd" as "3.". Only in these is the noun after it capitalised.
_CAPITALISED_NOUNS = ("de", "lb")
# Words that often open a sentence and are no part of a name: English, German, French, Spanish.
_OPENER = re.compile(
    r"(?:The|An?|This|That|These|Those|There|Here|I|You|He|She|It|We|They|My|Your|His|Her|Its|Our"
    r"|Their|And|But|Or|So|Then|Now|Yes|Yeah|No|Not|Okay|OK|Oh|Well|If|When|While|What|Why|How"
    r"|Where|Which|In|On|At|As|For|To|With|After|Before|Because|However|Also|Is|Are|Was|Did|Do"
    r"|Does|Can|Let|Please|Thanks?|All|Some|Many|Most|(?:Every|No|Some)(?:one|body|thing)"
    r"|Der|Die|Das|Eine?|Dies(?:e[rs]?)?|Ich|Du|Er|Sie|Es|Wir|Ihr|Man|Und|Aber|Oder|Dann|Danach"
    r"|Da|Doch|Ja|Nein|Wenn|Wie|Im|Am|Auch|Les|Une?|Je|Ils?|Elles?|Nous|Vous|Ce|Et|Mais"
    r"|Una|Yo|Pero|Y|En)(?![\w.-])"
)


def ends_sentence(text: str, following: str = "", language: str | None = None) -> bool:
    """Whether a sentence ends with this text. In doubt about an abbreviation, it does not."""
    return (
        text.rstrip(CLOSING_QUOTES).endswith(SENTENCE_MARKS)
        and not following.lstrip()[:1].islower()
        and not binds_to_next(text, following, language)
    )


def binds_to_next(text: str, following: str = "", language: str | None = None) -> bool:
    """Whether the text ends in a title, an initial or the like that belongs with what follows."""
    word = "".join(text.rsplit(maxsplit=1)[-1:]).lstrip(_OPENING_QUOTES)
    following = following.lstrip().lstrip(_OPENING_QUOTES)
    if not word.endswith("."):
        return bool(_TITLE.fullmatch(word))
    word = word.removesuffix(".")
    if _LEADING.fullmatch(word):
        return True
    if _BEFORE_NUMBER.fullmatch(word):
        return not following or following[0].isdigit()
    if len(word) == 1 and word.isalpha() and _LETTER_AND_STOP.match(following):  # as in "z. B."
        return True
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    # A year has four digits. Before a word in lower case, the number is an ordinal anywhere.
    may_be_ordinal = language in _CAPITALISED_NOUNS or following[:1].islower()
    is_ordinal = may_be_ordinal and word.isdecimal() and len(word) < 4
    return bool(is_initial or is_ordinal or _IN_NAME.fullmatch(word)) and not _OPENER.match(
        following
    )
