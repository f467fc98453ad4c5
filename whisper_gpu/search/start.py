"""Turning a request into the rules and the rows that the kernels work on."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from whisper_gpu_kernels.batch import Rules
from whisper_gpu_kernels.rows import ROW_WORDS, rows_of

from ..tokenizer import Tokenizer
from .request import Search


class RuleBook:
    def __init__(self, tokenizer: Tokenizer, n_text_ctx: int, device: torch.device) -> None:
        self._tokenizer = tokenizer
        self._n_text_ctx = n_text_ctx
        self._device = device
        self._banned = lru_cache(maxsize=16)(self._ban)

    def last_position(self, search: Search) -> int:
        """One token may be sampled that the decoder has no position to be fed at."""
        return min(len(search.prompt) - 1 + search.max_tokens, self._n_text_ctx)

    def rules(self, search: Search) -> Rules:
        tokenizer = self._tokenizer
        latest = search.max_initial_timestamp
        return Rules(
            banned=self._banned(search.suppress, search.timestamps),
            suppress_blank=search.suppress_blank,
            timestamps=search.timestamps,
            max_first_timestamp=(
                tokenizer.n_vocab if latest is None else tokenizer.timestamp_begin + latest
            ),
            temperature=search.temperature,
            seed=search.seed,
            beams=search.width if search.is_beam else 1,
            max_finished=max(1, round(search.width * search.patience)) if search.is_beam else 1,
            last_position=self.last_position(search),
        )

    def _ban(self, suppress: frozenset[int], timestamps: bool) -> Tensor:
        banned = np.zeros(self._tokenizer.n_vocab, dtype=bool)
        banned[list(suppress)] = True
        banned[self._tokenizer.no_timestamps] |= timestamps
        return torch.from_numpy(banned).to(self._device, non_blocking=self._device.type == "cuda")


def starting_rows(searches: Sequence[Search]) -> np.ndarray:
    """The rows of all these searches on the host, each about to feed its prompt's last token."""
    # torch would wake its thread pool to fill this.
    table = np.zeros((sum(search.width for search in searches), ROW_WORDS), np.int32)
    rows = rows_of(table)
    rows.live[:] = 1
    rows.endings[:] = -np.inf
    first = 0
    for search in searches:
        own, last = slice(first, first + search.width), len(search.prompt) - 1
        rows.tokens[own, : last + 1] = search.prompt
        rows.position[own] = last
        if search.is_beam:  # all beams start alike, so only the first may offer candidates
            rows.scores[first + 1 : own.stop, last] = -np.inf
        first = own.stop
    return table
