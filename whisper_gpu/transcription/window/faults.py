"""Whether an attempt is acceptable: what can be wrong with it, and what each use tolerates."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_gpu.options import Options
from whisper_gpu.results import compression_ratio
from whisper_gpu.search.request import Hypothesis
from whisper_gpu.tokenizer import Tokenizer

from ..timing.segments import text_tokens
from . import thresholds


class Fault(enum.Flag):
    """The causes of a retry. Of several, the first in this list is the one that is counted."""

    LOOP = enum.auto()  # the text ends by repeating one phrase
    CUT_OFF = enum.auto()  # the search ended at the token limit, or was stopped in a loop
    REPETITIVE = enum.auto()  # the text compresses by more than `compression_ratio_threshold`
    NO_SPEECH = enum.auto()  # the model expects no speech, and has no confident text
    SILENCE = enum.auto()  # the same, and the voice detector does not overrule it
    IMPROBABLE = enum.auto()  # the mean log-probability is below `logprob_threshold`
    EMPTY = enum.auto()
    # steering.py finds these two.
    COPIED_PROMPT = enum.auto()
    BARE = enum.auto()  # the text lacks punctuation
    # These two need the times of the text, so coverage.py finds them and `judge` does not.
    SKIPPED_SPEECH = enum.auto()
    MISSING_TAIL = enum.auto()


# The faults that reject each kind of attempt. Text without timestamps must be flawless, because
# nothing shows which part of it is good. Timestamped text that is cut off keeps its whole segments.
REJECTS_TIMESTAMPED = Fault.LOOP | Fault.REPETITIVE | Fault.IMPROBABLE
REJECTS_TEXT_ONLY = REJECTS_TIMESTAMPED | Fault.CUT_OFF | Fault.NO_SPEECH | Fault.EMPTY
REJECTS_TAIL = Fault.CUT_OFF
REJECTS_LIVE = Fault.CUT_OFF | Fault.REPETITIVE | Fault.SILENCE

REPEATS = Fault.LOOP | Fault.REPETITIVE  # which a speaker can cause too
BLAMES_PROMPT = Fault.SKIPPED_SPEECH | Fault.EMPTY  # the next attempt goes without one


@dataclass(frozen=True)
class Attempt:
    """One decoding of a window."""

    hypothesis: Hypothesis
    text: list[int]  # the hypothesis's tokens, without timestamps
    temperature: float
    compression_ratio: float
    faults: Fault


def judge(
    tokenizer: Tokenizer,
    options: Options,
    hypothesis: Hypothesis,
    temperature: float,
    speech_seconds: float,
) -> Attempt:
    """Find a hypothesis's faults. `speech_seconds` is what the voice detector found."""
    text = text_tokens(tokenizer, hypothesis.tokens)
    ratio, logprob = compression_ratio(tokenizer.decode(text)), hypothesis.avg_logprob
    max_ratio, min_logprob = options.compression_ratio_threshold, options.logprob_threshold
    repetitive = max_ratio is not None and ratio > max_ratio
    improbable = min_logprob is not None and logprob < min_logprob
    cut_off = hypothesis.ending != "end_of_text"
    no_speech = (
        options.no_speech_threshold is not None
        and hypothesis.no_speech_prob > options.no_speech_threshold
        and (improbable or min_logprob is None)
    )
    loops = repetitive and (cut_off or is_looping(text, tokenizer.eot))
    found = {
        Fault.LOOP: loops or hypothesis.ending == "abandoned",
        Fault.CUT_OFF: cut_off,
        Fault.REPETITIVE: repetitive,
        Fault.NO_SPEECH: no_speech,
        Fault.SILENCE: no_speech and speech_seconds < thresholds.CLEAR_SPEECH,
        Fault.IMPROBABLE: improbable,
        Fault.EMPTY: not tokenizer.to_bytes(text).strip(),
    }
    faults = Fault(sum(fault.value for fault, is_found in found.items() if is_found))
    return Attempt(hypothesis, text, temperature, ratio, faults)


def is_looping(tokens: Sequence[int], eot: int) -> bool:
    """Timestamps keep rising through a loop, so only the text is compared."""
    return _loop_period([token for token in tokens if token < eot]) is not None


def without_loop(tokens: list[int], eot: int) -> list[int]:
    """The tokens up to the end of the repeated phrase's first occurrence."""
    places = [index for index, token in enumerate(tokens) if token < eot]
    text = [tokens[index] for index in places]
    if (period := _loop_period(text)) is None:
        return tokens
    stop = len(text)
    while stop > period and text[stop - 1] == text[stop - 1 - period]:
        stop -= 1
    return tokens[: places[stop - 1] + 1]


def _loop_period(text: Sequence[int]) -> int | None:
    """The length of the phrase that the text ends by repeating, if it does."""
    if len(text) < thresholds.LOOP_TOKENS:
        return None
    for period in range(1, len(text) // thresholds.LOOP_REPEATS + 1):
        if text[-1] == text[-1 - period]:
            tail = text[-max(thresholds.LOOP_TOKENS, thresholds.LOOP_REPEATS * period) :]
            if tail[period:] == tail[:-period]:
                return period
    return None
