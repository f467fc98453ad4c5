"""Prompts of our own, which keep the text punctuated and complete.

The model writes in the style of its prompt. Without one, turbo leaves many windows bare of
punctuation and capitals, and drops the words around a hesitation with it. A user's prompt sets a
style of its own, so a window that has one is not steered.
"""

import dataclasses
import re
from collections.abc import Iterator

import regex
from rapidfuzz.distance import Indel

from whisper_gpu.formats.comparing import bare, terms
from whisper_gpu.results import Segment
from whisper_gpu.text.replacements import Edit
from whisper_gpu.tokenizer import Tokenizer

from ..editing import edited
from . import faults, thresholds
from .attempts import WindowDecoder
from .faults import Attempt, Fault

# For the first attempt at English. Its words would leak into any other language.
OPENING = " So, um, yes, I, I think so. And you?"
# For a second attempt at bare text. They hold no word, and so suit any language.
PUNCTUATED = " Hmm, hmm. Hmm?"
PUNCTUATED_IN = {"zh": " \uff0c。", "yue": " \uff0c。", "ja": " 、。"}
_WRITTEN_WITHOUT_MARKS = ("th", "lo")

_MARK = regex.compile(r"(?![-'\u2019])\p{P}")
_HESITATIONS = re.compile(r"(,?)((?:,? [Uu][hm](?![\w'-]|,? huh| oh))+)([,.?!]*)(?= (\w)|)")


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
    return [
        dataclasses.replace(segment, tokens=tokenizer.encode(segment.text))
        for segment in edited(segments, _hesitation_edits)
    ]


def _hesitation_edits(text: str) -> Iterator[Edit]:
    for found in _HESITATIONS.finditer(text):
        comma, sounds, marks, following = found.groups()
        opens_sentence = sounds.lstrip(", ")[0].isupper()
        if comma:  # an edit of its own, or the word before would take the hesitation's time
            yield Edit(*found.span(1), "")
        yield Edit(found.start(2), found.end(3 if opens_sentence or marks == "," else 2), "")
        if opens_sentence and following and following.islower():
            yield Edit(*found.span(4), following.upper())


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
        and Indel.normalized_similarity(words, new_words) >= thresholds.SAME_WORDS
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
    return [
        bare(term) for word in text.split() for term in terms(word.replace("'", "")) if bare(term)
    ]
