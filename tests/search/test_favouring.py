"""Hotwords, with tiny's real weights. By itself, tiny hears "imiable" in the fourth sample."""

from itertools import product
from string import ascii_uppercase

import pytest

from whisper_gpu.search.terms import term_tree

OPTIONS = {"language": "en", "temperature": 0.0, "beam_size": 3}
UNSAID = [f"{''.join(start)}ington" for start in product(ascii_uppercase, "aeiou", "bdlmnrst")]


def test_each_recording_of_a_batch_has_its_own_terms(tiny_model, samples):
    lists = [(), ["amiable"], UNSAID, [*UNSAID, "amiable"]]
    inputs = [{"audio": samples[3].path, "hotwords": terms} for terms in lists]
    plain, one, unsaid, among_many = (
        outcome.result.text for outcome in tiny_model.transcribe_many(inputs, **OPTIONS)
    )
    assert "imiable" in plain
    assert one == among_many == plain.replace("imiable", "amiable")
    assert unsaid == plain


@pytest.mark.parametrize(
    ("term", "spellings"),
    [
        ("amiable", {" amiable", " Amiable"}),
        ("Bank of Norland", {" Bank of Norland", " Norland"}),
        ("张伟", {" 张伟", "张伟"}),
    ],
)
def test_the_tree_holds_the_ways_that_a_term_is_written(tiny_checkpoint, term, spellings):
    tokenizer = tiny_checkpoint.tokenizer
    nodes = term_tree(tokenizer, (term,)).nodes

    def texts_below(node, tokens):
        _, first, count, ends = nodes[node]
        if ends:
            yield tokenizer.decode(tokens)
        for child in range(first, first + count):
            yield from texts_below(child, [*tokens, nodes[child, 0]])

    assert set(texts_below(0, [])) == spellings
