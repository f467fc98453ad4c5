"""Properties of the logit rules, on sequences that random logits lead to."""

from itertools import pairwise

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_gpu.search.history import History
from whisper_gpu.search.request import Search
from whisper_gpu.search.start import RuleBook, starting_rows
from whisper_gpu_kernels import reference
from whisper_gpu_kernels.batch import Batch, Member, Vocabulary
from whisper_gpu_kernels.reference.choice import apply_rules
from whisper_gpu_kernels.rows import rows_of


def walk(tokenizer, search, seed, lean, inspect=None):
    """The tokens that a search ends on. `lean` favours the timestamps."""
    generator = torch.Generator().manual_seed(seed)
    vocabulary = Vocabulary(
        tokenizer.n_vocab, tokenizer.blank, tokenizer.eot, tokenizer.timestamp_begin
    )
    rules = RuleBook(tokenizer, 448, torch.device("cpu")).rules(search)
    table, own = torch.from_numpy(starting_rows([search])), tuple(range(search.width))
    member = Member(own, len(search.prompt), torch.empty(1, 1), None, rules)
    batch, history = Batch([member], rows_of(table), prefill=False), History(search, own)
    while not (best := history.winner(rows_of(table.numpy()))):
        logits = 3 * torch.randn(search.width, tokenizer.n_vocab, generator=generator)
        logits[:, tokenizer.timestamp_begin :] += lean
        logits[:, tokenizer.eot] += 7
        if inspect:
            fed = batch.rows.tokens[:1, : batch.rows.position[0] + 1].long()
            sampled = fed.shape[1] - len(search.prompt)
            inspect(fed, logits, apply_rules(logits[0], batch.rows, 0, sampled, rules, vocabulary))
        reference.choose_tokens(logits, batch, vocabulary)
    return history.tokens(rows_of(table.numpy()), best)


def search_for(tokenizer, **changes):
    prompt = tokenizer.sot_sequence("en", "transcribe")
    return Search(prompt=prompt, suppress=tokenizer.non_speech_tokens, max_tokens=12, **changes)


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 2**32), st.floats(-5, 8), st.integers(1, 3), st.sampled_from([0.0, 1.0]))
def test_timestamps_pair_up_and_never_decrease(tiny_checkpoint, seed, lean, width, temperature):
    tokenizer = tiny_checkpoint.tokenizer
    search = search_for(tokenizer, width=width, temperature=temperature, seed=seed)
    tokens, begin = walk(tokenizer, search, seed, lean), tokenizer.timestamp_begin
    assert begin <= tokens[0] <= begin + 50
    assert not {*search.suppress, tokenizer.no_timestamps} & set(tokens)
    times = [token for token in tokens if token >= begin]
    assert times == sorted(times)
    assert all(start < end for start, end in zip(times[::2], times[1::2], strict=False))
    # Language and task tokens stay allowed after a closing timestamp, as in openai-whisper.
    for (before, token), (_, after) in pairwise(pairwise(tokens)):
        if token >= begin:
            assert after < begin if before >= begin else after >= tokenizer.eot


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 2**32), st.floats(-5, 8))
def test_the_rules_are_those_of_openai_whisper(tiny_checkpoint, seed, lean):
    from whisper.decoding import ApplyTimestampRules, SuppressBlank, SuppressTokens
    from whisper.tokenizer import get_tokenizer

    search, theirs = search_for(tiny_checkpoint.tokenizer), get_tokenizer(multilingual=True)
    filters = [
        SuppressBlank(theirs, 3),
        SuppressTokens(search.suppress),
        ApplyTimestampRules(theirs, 3, 50),
    ]

    def compare(fed, logits, logprobs):
        expected = logits.clone()
        for each in filters:
            each.apply(expected, fed)
        torch.testing.assert_close(logprobs, expected[0].log_softmax(dim=0))

    assert walk(tiny_checkpoint.tokenizer, search, seed, lean, compare)
