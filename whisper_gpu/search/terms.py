"""A user's names and terms, as a tree of their tokens that a search can walk."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..text.scripts import UNSPACED
from ..tokenizer import Tokenizer

ROOT = 0


@dataclass(frozen=True, eq=False)
class TermTree:
    """Node 0 is the root, and a node's children are numbered in a row."""

    nodes: np.ndarray  # (nodes, 4): its token, its first child, its children, whether a term ends

    @property
    def n_starts(self) -> int:
        """Tokens that begin a term."""
        return int(self.nodes[ROOT, 2])

    @functools.cached_property
    def n_branches(self) -> int:
        """The most tokens that can go on from any other node."""
        return int(self.nodes[ROOT + 1 :, 2].max())


@functools.lru_cache(maxsize=8)
def term_tree(tokenizer: Tokenizer, terms: tuple[str, ...]) -> TermTree:
    root: dict[Any, Any] = {}  # by token; the key None marks a term's end
    for term in terms:
        for tokens in _spellings(tokenizer, term):
            node = root
            for token in tokens:
                node = node.setdefault(token, {})
            node[None] = True
    order, nodes = [(0, root)], []
    for token, node in order:  # breadth first, since the list grows as it is read
        children = [child for child in node.items() if child[0] is not None]
        nodes.append((token, len(order), len(children), None in node))
        order += children
    return TermTree(np.array(nodes, np.int64))


def _spellings(tokenizer: Tokenizer, term: str) -> Iterator[list[int]]:
    """A term as it would be written inside a sentence, and at the start of one."""
    yield tokenizer.encode(f" {term}")
    yield tokenizer.encode(f" {term[0].upper()}{term[1:]}")
    if UNSPACED.match(term):
        yield tokenizer.encode(term)
    # Each word of a name may come alone. One that is a single token is a common word.
    for word in term.split():
        if len(tokens := tokenizer.encode(f" {word}")) > 1:
            yield tokens
