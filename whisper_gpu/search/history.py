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
        reached = max(rows.position[row] for row in self._own)
        while self._search.abandon and self._watched + WATCH_INTERVAL < reached:
            self._watched += WATCH_INTERVAL
            ended, going = self._candidates(rows, self._watched, "abandoned")
            judged = going[:1] if self._search.is_beam else going
            if all(self._search.abandon(self.tokens(rows, each)) for each in judged):
                return self._best(ended or going)
        if any(rows.live[row] for row in self._own):
            return None
        ended, going = self._candidates(rows, int(reached), "limit")
        return self._best(ended + going[: max(0, self._search.width - len(ended))])

    def tokens(self, rows: HostRows, candidate: Candidate) -> list[int]:
        sampled = slice(self._prompt_end + 1, candidate.position + 1)
        if not self._search.is_beam:
            return list(rows.tokens[self._own[candidate.beam], sampled].tolist())
        tokens = rows.tokens[self._own, sampled].T.tolist()
        parents = rows.parents[self._own, sampled].T.tolist()
        beam, path = candidate.beam, []
        for step_tokens, step_parents in zip(tokens[::-1], parents[::-1], strict=True):
            path.append(step_tokens[beam])
            beam = step_parents[beam]
        return path[::-1]

    def _candidates(
        self, rows: HostRows, position: int, ending: Ending
    ) -> tuple[list[Candidate], list[Candidate]]:
        """Those that had ended by `position`, and those still going there; beams are best first."""
        endings = rows.endings[self._own, :position]
        ended = [
            Candidate(int(beam), int(last), float(endings[beam, last]), "end_of_text")
            for last, beam in np.argwhere(~np.isneginf(endings.T))
        ]
        stopped = set() if self._search.is_beam else {candidate.beam for candidate in ended}
        going = [
            Candidate(beam, position, float(rows.scores[row, position]), ending)
            for beam, row in enumerate(self._own)
            if beam not in stopped
        ]
        return ended, going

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
