"""Favouring a user's terms inside a step, in torch operations that a CUDA graph can hold.

Each hypothesis stands at a node of its search's `TermTree`. Before its next token is chosen, the
tokens that begin a term or go on with one get a bonus on their logits. That multiplies their odds,
so a token that the model rules out stays out, and one that it is sure of gains nothing.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whisper_gpu_kernels.batch import Batch, bucket

from .terms import ROOT, TermTree

# In nats. A long list begins with half of the common syllables, so a term's first token gains
# little. Going on with a term is much more specific.
START_BONUS = 2.0
ONWARD_BONUS = 5.0


class Fanout(NamedTuple):
    """The most children of a root, and of any other node. They decide the size of the work."""

    starts: int
    branches: int


class TermFavourer:
    def __init__(
        self,
        n_rows: int,
        upload: Callable[..., Tensor],
        on_move: Callable[[], None],
    ) -> None:
        self._upload, self._on_move = upload, on_move
        # The trees of the batch, end to end, after one childless node for searches without terms.
        self._trees: list[TermTree] = []
        self._nodes = upload(np.zeros((0, 4), np.int64))
        self._roots = upload(np.zeros(bucket(n_rows), np.int64))  # for each query, in `_nodes`
        # For each row, as its last step left them.
        self._node = upload(np.zeros(n_rows, np.int64))
        self._owed = upload(np.zeros(n_rows, np.float32))  # nats gained on a term not yet whole
        self._dilution = torch.zeros_like(self._owed)  # nats that the bonuses took from every token

    def bind(self, batch: Batch, trees: Sequence[TermTree | None]) -> Fanout | None:
        """Take each member's tree. Returns None if no member has one."""
        distinct = list(dict.fromkeys(filter(None, trees)))
        if not distinct:
            return None
        if set(distinct) != set(self._trees):
            nodes = np.concatenate([np.zeros((1, 4), np.int64), *(tree.nodes for tree in distinct)])
            if len(nodes) > len(self._nodes):
                self._on_move()
                self._nodes = self._nodes.new_zeros(_rounded_up(len(nodes), least=1 << 14), 4)
            self._upload(nodes, into=self._nodes[: len(nodes)])
            self._trees = distinct
        firsts = np.cumsum([1, *(len(tree.nodes) for tree in self._trees)])
        root_of = dict(zip(self._trees, firsts, strict=False))
        roots = np.zeros(batch.shape.queries, np.int64)
        for tree, span in zip(trees, batch.spans, strict=True):
            roots[span] = root_of[tree] if tree else 0
        self._upload(roots, into=self._roots[: len(roots)])
        return Fanout(
            _rounded_up(max(tree.n_starts for tree in distinct), least=64),
            _rounded_up(max(tree.n_branches for tree in distinct), least=64),
        )

    def __call__(self, logits: Tensor, batch: Batch, fanout: Fanout) -> None:
        """Adds the bonuses to `logits`."""
        n, rows, queries = len(logits), batch.rows, batch.queries
        row, root = queries.row[:n], self._roots[:n]
        position = rows.position[row].long()
        token = rows.tokens[row, position][:, None]

        # 1. Take over from the beam that this hypothesis came from, or begin at the root.
        has_begun = position >= queries.prompt_length[:n]
        first_beam = torch.arange(n, device=row.device) - queries.beam[:n]
        parent = row[first_beam + rows.parents[row, position]]
        node = self._node[parent].where(has_begun, ROOT)
        owed = self._owed[parent].where(has_begun, 0.0)

        # 2. Follow the last token, further into a term or else into a new one.
        starts, start_tokens = self._children(root, torch.full_like(node, ROOT), fanout.starts)
        branches, branch_tokens = self._children(root, node, fanout.branches)
        onward = branches.where(branch_tokens == token, ROOT).amax(dim=1).where(node != ROOT, ROOT)
        anew = starts.where(start_tokens == token, ROOT).amax(dim=1).where(has_begun, ROOT)
        goes_on = onward != ROOT
        node = onward.where(goes_on, anew)

        # 3. A hypothesis that has left a term unfinished gives back what it gained on it.
        rows.scores[row, position] -= owed.where(~goes_on & (rows.live[row] != 0), 0.0)
        gain = torch.where(goes_on, ONWARD_BONUS, START_BONUS) - self._dilution[parent]
        is_unfinished = (node != ROOT) & (self._nodes[root + node, 3] == 0)
        owed = (owed.where(goes_on, 0.0) + gain).where(is_unfinished, 0.0)

        # 4. Give the bonuses.
        branches, branch_tokens = self._children(root, node, fanout.branches)
        may_go_on = (branches != ROOT) & (node != ROOT)[:, None]
        bonuses = torch.cat([START_BONUS * (starts != ROOT), ONWARD_BONUS * may_go_on], dim=1)
        tokens = torch.cat([start_tokens, branch_tokens], dim=1)
        dilution = (logits.softmax(dim=1).gather(1, tokens) * bonuses.expm1()).sum(dim=1).log1p()
        self._node[row], self._owed[row], self._dilution[row] = node, owed, dilution
        logits.scatter_reduce_(1, tokens, logits.gather(1, tokens) + bonuses, "amax")

    def _children(self, root: Tensor, node: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """(queries, width) nodes, padded with the root, and their tokens."""
        _, first, count, _ = self._nodes[root + node].split(1, dim=1)
        lanes = torch.arange(width, device=node.device)
        children = (first + lanes).where(lanes < count, ROOT)
        return children, self._nodes[:, 0][root[:, None] + children]


def _rounded_up(count: int, least: int) -> int:
    """To a power of two, so that lists of many sizes share a few graphs."""
    return max(least, 1 << (count - 1).bit_length())
