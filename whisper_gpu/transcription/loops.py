"""Recognising a decoder that has begun to repeat itself, long before its token limit."""

from collections.abc import Sequence

# People repeat themselves too, so a loop must be both long and frequent.
_FEWEST_TOKENS = 32
_FEWEST_REPEATS = 4


def loop_period(text: Sequence[int]) -> int | None:
    """The length of the phrase that the text tokens end by repeating, if they do."""
    if len(text) < _FEWEST_TOKENS:
        return None
    for period in range(1, len(text) // _FEWEST_REPEATS + 1):
        if text[-1] == text[-1 - period]:
            tail = text[-max(_FEWEST_TOKENS, _FEWEST_REPEATS * period) :]
            if tail[period:] == tail[:-period]:
                return period
    return None


def is_looping(tokens: Sequence[int], eot: int) -> bool:
    # Timestamps keep rising through a loop, so only text is compared.
    return loop_period([token for token in tokens if token < eot]) is not None


def without_loop(tokens: list[int], eot: int) -> list[int]:
    """The tokens up to the end of the repeated phrase's first occurrence."""
    places = [index for index, token in enumerate(tokens) if token < eot]
    text = [tokens[index] for index in places]
    if (period := loop_period(text)) is None:
        return tokens
    stop = len(text)
    while stop > period and text[stop - 1] == text[stop - 1 - period]:
        stop -= 1
    return tokens[: places[stop - 1] + 1]
