"""Reading a search's result out of a host copy of its rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whisper_gpu_kernels.rows import HostRows

from ..errors import ModelError
from .request import WATCH_INTERVAL, Ending, Search


class Candidate(NamedTuple):
    beam: int
    position: int  # of its last token before end-of-text
    score: float
    ending: Ending


class History:
    """Follows one search from copy to copy.

    What it decides depends on the tokens alone, never on when the host happened to look.
    """

    def __init__(self, search: Search, own_rows: Sequence[int]) -> None:
        self._search = search
        self._own = list(own_rows)
        self._prompt_end = len(search.prompt) - 1
        self._watched = self._prompt_end  # the last position that `abandon` has judged

    def winner(self, rows: HostRows) -> Candidate | None:
        """The best hypothesis, once the search is over."""
        reached = max(map(rows.position.item, self._own))
        while self._search.abandon and self._watched + WATCH_INTERVAL < reached:
            self._watched += WATCH_INTERVAL
            going = self._going(rows, self._watched, "abandoned")
            judged = going[:1] if self._search.is_beam else going
            if all(self._search.abandon(self.tokens(rows, each)) for each in judged):
                return self._best(self._ended(rows, self._watched) or going)
        if any(map(rows.live.item, self._own)):
            return None
        ended, going = self._ended(rows, reached), self._going(rows, reached, "limit")
        return self._best(ended + going[: max(0, self._search.width - len(ended))])

    def tokens(self, rows: HostRows, candidate: Candidate) -> list[int]:
        sampled = slice(self._prompt_end + 1, candidate.position + 1)
        if not self._search.is_beam:
            return list(rows.tokens[self._own[candidate.beam], sampled].tolist())
        beam, path = candidate.beam, []
        for position in reversed(range(sampled.start, sampled.stop)):
            path.append(rows.tokens.item(self._own[beam], position))
            beam = rows.parents.item(self._own[beam], position)
        return path[::-1]

    def _ended(self, rows: HostRows, position: int) -> list[Candidate]:
        """Those that had ended by `position`."""
        endings = rows.endings[self._own, :position]
        return [
            Candidate(beam, last, endings.item(beam, last), "end_of_text")
            for last, beam in np.argwhere(~np.isneginf(endings.T)).tolist()
        ]

    def _going(self, rows: HostRows, position: int, ending: Ending) -> list[Candidate]:
        """Those still going at `position`. Beams are best first, and none stops alone."""
        stopped = [] if self._search.is_beam else [e.beam for e in self._ended(rows, position)]
        return [
            Candidate(beam, position, rows.scores.item(row, position), ending)
            for beam, row in enumerate(self._own)
            if beam not in stopped
        ]

    def _best(self, candidates: list[Candidate]) -> Candidate:
        best = max(candidates, key=self._merit)
        if not math.isfinite(best.score):
            raise ModelError(
                "the model produced non-finite numbers, or suppress_tokens left it no token; "
                "check that option and the weights, or compute in float32"
            )
        return best

    def _merit(self, candidate: Candidate) -> float:
        length, alpha = candidate.position - self._prompt_end, self._search.length_penalty
        if alpha is not None:
            return float(candidate.score / ((5 + length) / 6) ** alpha)
        return candidate.score / max(length, 1)  # after given text, saying no more can be right
