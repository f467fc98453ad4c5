from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.transcription.material import excerpt_of
from whisper_gpu import Segment
from whisper_gpu.transcription.timing.segments import rejoin_names, split_at_pauses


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


def test_a_hesitation_after_a_title_ends_no_segment(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    text = tokenizer.encode(" Ask Mr. Brown now.")
    times = [0, 0.4, 0.8, 1.3, 1.7, 2.0, 2.1]
    assert len(split_at_pauses(tokenizer, excerpt_of(0, 0.8, 0.5, 0.8), text, times)) == 1


def test_the_models_own_cut_after_a_title_is_undone():
    texts = [" Ask Mr.", " Brown.", " No.", " Ask Dr."]
    segments = [Segment(start=i, end=i + 0.6, text=text) for i, text in enumerate(texts)]
    joined = rejoin_names([*segments, Segment(start=9, end=10, text=" Grey.")], "en")
    assert [s.text for s in joined] == [" Ask Mr. Brown.", " No.", " Ask Dr.", " Grey."]
    assert (joined[0].start, joined[0].end) == (0, 1.6)


@pytest.mark.parametrize(
    ("words", "times"),
    [
        ([" 1", " 2", " 3"], [0, 0.94, 2.8, 4.3]),
        ([" 1", " 2", " 3"], [0, 0.92, 2.36, 4.0]),  # as turbo does, a word has the pause before it
        ([" 1", " 2,", " 3."], [0, 0.94, 2.5, 2.7, 4.3, 4.4]),
    ],
)
def test_each_lone_word_gets_its_own_speech(tiny_checkpoint, words, times):
    tokenizer, excerpt = tiny_checkpoint.tokenizer, excerpt_of(0.5, 0.45, 1.3, 0.3, 1.3, 0.5, 0.5)
    spans = split_at_pauses(tokenizer, excerpt, tokenizer.encode("".join(words)), times)
    assert [tokenizer.decode(run) for *_, run in spans] == words


@pytest.mark.parametrize("boundary", [0.8, 1.7, 2.52])
def test_a_first_character_is_not_left_before_its_pause(tiny_checkpoint, boundary):
    tokenizer = tiny_checkpoint.tokenizer
    text = [token for character in "大家好乒文" for token in tokenizer.encode(character)]
    times = [0, 0.25, 0.55, boundary, boundary + 0.05, 2.62, 3.0]  # the fourth takes two tokens
    spans = split_at_pauses(tokenizer, excerpt_of(0, 1, 1.5, 0.5), text, times)
    assert [tokenizer.decode(run) for *_, run in spans] == ["大家好", "乒文"]
    assert spans[1][0] == pytest.approx(2.4, abs=0.05)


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
