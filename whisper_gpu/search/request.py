"""What one attempt at a window asks for, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # the options import this file, and should not wait for numpy
    from .terms import TermTree

MAX_WIDTH = 32  # beams or samples in one search
WATCH_INTERVAL = 16  # tokens between two calls of `Search.abandon`

Ending = Literal["end_of_text", "limit", "abandoned"]


@dataclass(frozen=True, kw_only=True)
class Search:
    """Greedy at width 1, beam search at temperature 0, and otherwise `width` samples."""

    prompt: tuple[int, ...]  # all that the decoder is fed first; holds `sot`
    width: int = 1
    temperature: float = 0.0
    patience: float = 1.0
    length_penalty: float | None = None
    seed: int = 0  # 63 bits; a draw depends only on this, the sample's index and the position
    max_tokens: int = 224  # fewer are sampled when the decoder's context ends first
    suppress: frozenset[int] = frozenset()  # never chosen
    terms: "TermTree | None" = None  # favoured
    suppress_blank: bool = True  # the first token is neither a space nor end-of-text
    timestamps: bool = True  # apply the timestamp rules, which also ban `notimestamps`
    max_initial_timestamp: int | None = 50  # in 20 ms steps
    # Given a hypothesis in progress, says whether it is hopeless. The search ends early when the
    # leading beam is, or every unfinished sample.
    abandon: Callable[[Sequence[int]], bool] | None = None

    @property
    def is_beam(self) -> bool:
        return self.temperature == 0 and self.width > 1


@dataclass(frozen=True)
class Hypothesis:
    """The best sequence that a search found."""

    tokens: list[int]  # without the prompt and end-of-text
    sum_logprob: float
    no_speech_prob: float
    ending: Ending

    @property
    def avg_logprob(self) -> float:
        return self.sum_logprob / (len(self.tokens) + 1)
