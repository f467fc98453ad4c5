from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.transcription.material import excerpt_of
from whisper_gpu.transcription.timing.segments import split_at_pauses


def test_segments_are_sentences_and_leave_out_the_pauses(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    text = tokenizer.encode(" Ask Mr. Grey, then. Yes and no")
    times = [0, 1.3, 1.6, 1.7, 2.1, 2.3, 3.0, 3.2, 4.0, 5.9, 6.4]
    spans = split_at_pauses(
        tokenizer, excerpt_of(1, 1.1, 0.2, 0.7, 0.5, 0.5, 1.6, 0.8, 1), text, times
    )
    assert [tokenizer.decode(run) for *_, run in spans] == [
        " Ask Mr. Grey, then.",
        " Yes",
        " and no",
    ]
    edges = [time for start, end, _ in spans for time in (start, end)]
    assert edges == pytest.approx([0.9, 3.0, 3.4, 4.0, 5.5, 6.4], abs=0.05)


def test_a_long_sentence_is_divided_at_a_comma(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    text = tokenizer.encode(" word" * 24 + "," + " word" * 30)
    spans = split_at_pauses(
        tokenizer, excerpt_of(0, 16), text, list(np.linspace(0, 16, len(text) + 1))
    )
    assert [len(run) for *_, run in spans] == [25, 30]


@settings(deadline=None, derandomize=True, max_examples=200)
@given(
    st.lists(st.sampled_from([" word", " Mr.", "s", ",", ". ", "鬱", "。", "😀"]), min_size=1),
    st.lists(st.floats(0.04, 5), min_size=2, max_size=8),
    st.randoms(use_true_random=False),
)
def test_any_alignment_gives_whole_text_in_order(tiny_checkpoint, parts, lengths, random):
    tokenizer, excerpt = tiny_checkpoint.tokenizer, excerpt_of(*lengths)
    text = tokenizer.encode("".join(parts))
    times = [0, *sorted(random.uniform(0, excerpt.duration) for _ in text)]
    spans = split_at_pauses(tokenizer, excerpt, text, times)
    assert "".join(tokenizer.to_bytes(run).decode() for *_, run in spans) == "".join(parts)
    edges = [0, *(time for start, end, _ in spans for time in (start, end)), excerpt.duration]
    assert all(earlier <= later + 1e-9 for earlier, later in pairwise(edges))
