"""What can be asked of 30 seconds of encoded audio."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ModelError, OptionError
from ..model.config import ModelConfig
from ..search.request import Hypothesis, Search
from ..tokenizer import Tokenizer
from .batcher import Batcher
from .requests import Align, Decode, Detect, Slot


@dataclass(frozen=True)
class Alignment:
    starts: list[int]  # the 20 ms frame where each text token starts, then where end-of-text does
    probabilities: list[float]  # of each text token; empty unless they were asked for


@dataclass(frozen=True)
class Window:
    """Replies that hold a copy from the device share it with other callers, hence the shields."""

    _slot: Slot
    _batcher: Batcher
    _tokenizer: Tokenizer
    _config: ModelConfig

    async def decode(self, search: Search) -> Hypothesis:
        assert search.width <= self._slot.max_width and search.max_tokens > 0
        self._check_fits(search.prompt)
        positions = self._batcher.rule_book.last_position(search)
        hypothesis: Hypothesis = await self._batcher.run(
            Decode(slot=self._slot, search=search, positions=positions)
        )
        return hypothesis

    async def language_probs(self) -> dict[str, float]:
        job = Detect(slot=self._slot, search=Search(prompt=(self._tokenizer.sot,)))
        copy, index = await self._batcher.run(job)
        probabilities = (await asyncio.shield(copy))[index].tolist()
        if math.isnan(sum(probabilities)):
            raise ModelError(
                "the model produced non-finite numbers; check the weights, or compute in float32"
            )
        return dict(zip(self._tokenizer.languages, probabilities, strict=True))

    async def align(
        self,
        sot_sequence: Sequence[int],
        text_tokens: Sequence[int],
        n_frames: int,
        *,
        with_probabilities: bool = True,
    ) -> Alignment:
        """`n_frames` counts the log-mel frames that hold real audio."""
        prompt = (*sot_sequence, self._tokenizer.no_timestamps, *text_tokens, self._tokenizer.eot)
        self._check_fits(prompt)
        job = Align(
            slot=self._slot,
            search=Search(prompt=prompt),
            skipped=len(sot_sequence),
            frames=max(1, n_frames // 2),
            wants_probabilities=with_probabilities,
        )
        starts, first_start, probabilities, first_token = await self._batcher.run(job)
        n_scored = len(text_tokens) if with_probabilities else 0
        alignment = Alignment(
            (await asyncio.shield(starts))[first_start:][: len(text_tokens) + 1].tolist(),
            (await asyncio.shield(probabilities))[first_token:][:n_scored].tolist(),
        )
        await self._batcher.take_turn(self._slot)
        return alignment

    def _check_fits(self, prompt: Sequence[int]) -> None:
        if len(prompt) > self._config.n_text_ctx:
            raise OptionError(
                f"{len(prompt)} tokens do not fit the decoder's {self._config.n_text_ctx}; "
                "shorten the prompt or the prefix, or lower sample_len"
            )
