"""Prompts of our own, which keep the text punctuated and complete.

The model writes in the style of its prompt. Without one, turbo leaves many windows bare of
punctuation and capitals, and drops the words around a hesitation with it. A user's prompt sets a
style of its own, so a window that has one is not steered.
"""

import re

import regex
from rapidfuzz.distance import LCSseq

from whisper_gpu.results import Segment
from whisper_gpu.text.edits import Edit, tidied
from whisper_gpu.text.scripts import UNSPACED
from whisper_gpu.tokenizer import Tokenizer

from ..editing import edited
from . import faults, thresholds
from .attempts import WindowDecoder
from .faults import Attempt, Fault

# For the first attempt at English. Its words would leak into any other language.
OPENING = " Hello, everyone. Um, shall we, uh, begin?"
# For a second attempt at bare text. They hold no word, and so suit any language.
PUNCTUATED = " Hmm, hmm. Hmm?"
PUNCTUATED_IN = {"zh": " \uff0c。", "yue": " \uff0c。", "ja": " 、。"}
_WRITTEN_WITHOUT_MARKS = ("th", "lo")

_MARK = regex.compile(r"(?![-'\u2019])\p{P}")
_WORD = regex.compile(rf"(?=\w){UNSPACED.pattern}\p{{M}}*|(?:(?!{UNSPACED.pattern})\w)+")
_TITLES = ("Mr.", "Mrs.", "Ms.", "Dr.", "Prof.")
_HESITATIONS = re.compile(
    r"(,?)( [Uu][hm])"
    r"(?=[,.?!…]*(?:[\s\"”]|$))"  # a whole word, as it is not in "uh-huh" or "um.edu"
    r"(?!,? (?:huh|hum|hmm)\b| oh\b)"  # nor half of an answer or an exclamation
)


def opening_prompt(decoder: WindowDecoder) -> list[int]:
    """Smaller and older models punctuate unasked, and a short clip is too easily swayed."""
    is_like_turbo = decoder.plan.engine.config.n_mels == 128
    is_long = decoder.speech_seconds >= thresholds.STEERED_SPEECH
    is_steered = is_like_turbo and is_long and decoder.language == "en"
    return decoder.plan.tokenizer.encode(OPENING) if is_steered else []


def repeats_opening(tokenizer: Tokenizer, attempt: Attempt) -> bool:
    """When the model hears nothing that it can write, it may copy a sentence of its prompt."""
    text = tokenizer.decode(attempt.text)
    return any(sentence in text for sentence in re.findall(r"\w[^.?]+[.?]", OPENING))


def without_hesitations(tokenizer: Tokenizer, segments: list[Segment]) -> list[Segment]:
    """Take out each "um" and "uh", which the model writes only because the opening has one."""
    result = edited(segments, _hesitation_edits)
    for segment in result:
        if segment.text != tokenizer.decode(segment.tokens):
            segment.tokens = tokenizer.encode(segment.text)
    return result


def _hesitation_edits(text: str) -> list[Edit]:
    """Each comma and sound is an edit of its own, so that no words or segments are joined."""
    sounds = (found for found in _HESITATIONS.finditer(text) if not _is_word(found))
    return tidied(text, (Edit(*found.span(part), "") for found in sounds for part in (1, 2)))


def _is_word(found: re.Match[str]) -> bool:
    """Um is also a name, and stands for micrometres."""
    before, sound = found.string[: found.start(2)], found[2]
    is_set_off = found[1] or found.string.startswith((",", "...", "…"), found.end())
    if sound.islower():
        return sound == " um" and before[-1:].isdigit() and not is_set_off
    return before.endswith(_TITLES) or (before[-1:].isalpha() and not is_set_off)


async def punctuated(decoder: WindowDecoder, attempt: Attempt, *, timestamps: bool) -> Attempt:
    """A second attempt in place of a bare one, if it has marks and nearly the same words."""
    plan, tokenizer = decoder.plan, decoder.plan.tokenizer
    language = "en" if plan.options.task == "translate" else decoder.language
    text = tokenizer.decode(attempt.text)
    if plan.initial_prompt or language in _WRITTEN_WITHOUT_MARKS or not _is_bare(text):
        return attempt
    plan.counts.add_retry(Fault.BARE)
    style = PUNCTUATED_IN.get(language, PUNCTUATED)
    retry = await decoder.attempt(decoder.prompt(tokenizer.encode(style), timestamps=timestamps))
    new_text = tokenizer.decode(retry.text)
    words, new_words = _words(text), _words(new_text)
    is_better = (
        not retry.faults & faults.REJECTS_TEXT_ONLY
        and _longest_run(new_text) <= _longest_run(text)
        and len(_MARK.findall(new_text)) > len(_MARK.findall(text))
        and LCSseq.normalized_similarity(words, new_words) >= thresholds.SAME_WORDS
        and all(new_words.count(word) <= words.count(word) for word in _words(style))
    )
    return retry if is_better else attempt


def _is_bare(text: str) -> bool:
    limit = thresholds.BARE_RUN if _MARK.search(text) else thresholds.BARE_TEXT
    return _longest_run(text) >= limit


def _longest_run(text: str) -> int:
    return max(len(_words(run)) for run in _MARK.split(text))


def _words(text: str) -> list[str]:
    """In a script without spaces, each character counts as one."""
    return _WORD.findall(text.replace("'", "").casefold())
