"""The state of every sequence being decoded, kept on the device.

History is only ever appended to. A beam search leaves a tree in `tokens` and `parents`, from which
the host reads the winner, so no step copies a token or a cache entry.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

MAX_POSITIONS = 464  # 448 fed and one more sampled, rounded up to whole 64-byte lines
_HISTORIES = 5
_SCALARS = 5
ROW_WORDS = _HISTORIES * MAX_POSITIONS + 16  # the stride of every field, again in whole lines
IDLE_ROW = 0  # never live: pads a batch to the size of its CUDA graph


Array = TypeVar("Array", Tensor, np.ndarray)


class RowFields(NamedTuple, Generic[Array]):
    """Named views of one (rows, ROW_WORDS) int32 table, so that one copy moves all of a row."""

    # (rows, MAX_POSITIONS). A "beam" is a row's index within its search.
    tokens: Array
    parents: Array  # the beam that held the position before
    scores: Array  # float32: the sum of log-probabilities up to here
    endings: Array  # float32: that sum after end-of-text, where a hypothesis ended; else -inf
    ancestry: Array  # the beam whose cache holds this position, for the row's present hypothesis
    # (rows,)
    live: Array
    position: Array  # of the token that the next step feeds
    previous_token: Array  # the one before that
    last_timestamp: Array  # a token id, or 0 before the first
    finished: Array  # hypotheses that the search has ended


Rows = RowFields[Tensor]
HostRows = RowFields[np.ndarray]


def row_table(rows: int, device: torch.device) -> Tensor:
    return torch.zeros(rows, ROW_WORDS, dtype=torch.int32, device=device)


def table_of(rows: Rows) -> Tensor:
    """The table that `rows` are views of."""
    return rows.tokens.as_strided((len(rows.tokens), ROW_WORDS), (ROW_WORDS, 1))


def rows_of(table: Array) -> RowFields[Array]:
    float32 = torch.float32 if isinstance(table, Tensor) else np.float32
    histories: list[Any] = [
        table[:, index * MAX_POSITIONS : (index + 1) * MAX_POSITIONS] for index in range(_HISTORIES)
    ]
    tokens, parents, scores, endings, ancestry = histories
    scalars = [table[:, word] for word in range(_HISTORIES * MAX_POSITIONS, ROW_WORDS)]
    scores, endings = scores.view(float32), endings.view(float32)
    return RowFields(tokens, parents, scores, endings, ancestry, *scalars[:_SCALARS])
