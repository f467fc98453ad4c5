"""Text decoded without timestamps: when it is trusted, and how it becomes segments."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.transcription.material import assert_in_order, clip
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.results import Word
from whisper_gpu.transcription.excerpt import Excerpt, n_chunks
from whisper_gpu.transcription.phrasing import phrases, trim_to_speech

TEXT = " And Mister John Dashwood had then leisure to consider how much there might be to do."


def evenly(start, end):
    return lambda tokens: np.linspace(start, end, len(tokens) + 1)


def with_gap(tokens):
    return [*np.linspace(0, 2, 8), *np.linspace(5, 7, len(tokens) - 7)]


@pytest.fixture
def run(tiny_checkpoint):
    def transcribe(align, scores=(), **options):
        def decode(window, search):
            if search.timestamps:
                return window.says_throughout(" timed")
            return window.says(TEXT, **dict(scores))

        engine = ScriptedEngine(tiny_checkpoint, decode, align=align)
        transcript = engine.transcribe(clip(1), language="en", **options)
        assert_in_order(transcript)
        return transcript, engine

    return transcribe


def test_text_that_covers_the_speech_is_decoded_and_aligned_once(run):
    aligned = []

    def align(tokens):
        aligned.append(tokens)
        return evenly(0, 7)(tokens)

    transcript, engine = run(align, word_timestamps=True, hotwords="Norland")
    assert transcript.text == TEXT == "".join(word.word for word in transcript.segments[0].words)
    assert len(engine.searches) == len(aligned) == 1
    assert engine.tokenizer.decode(engine.searches[0].prompt[1:-4]) == " Norland"


@pytest.mark.parametrize(
    ("align", "scores"),
    [
        pytest.param(evenly(3, 7), {}, id="skips the start"),
        pytest.param(with_gap, {}, id="skips the middle"),
        pytest.param(evenly(0, 4), {}, id="stops early"),
        pytest.param(evenly(0, 7), {"logprob": -1.5}, id="unsure"),
        pytest.param(evenly(0, 7), {"ending": "limit"}, id="token limit"),
    ],
)
def test_other_text_is_decoded_again_with_timestamps_in_the_same_window(run, align, scores):
    transcript, engine = run(align, scores)
    assert "timed" in transcript.text and "Dashwood" not in transcript.text
    assert [search.timestamps for search in engine.searches] == [False, True]
    assert len(engine.windows) == 1


@pytest.mark.parametrize("options", [{"task": "translate"}, {"vad_filter": False}, {"prefix": "A"}])
def test_some_options_need_timestamps_from_the_start(run, options):
    _, engine = run(evenly(0, 7), **options)
    assert [search.timestamps for search in engine.searches] == [True]


def excerpt_of(*lengths):
    """The lengths, in seconds, are those of a pause, speech, a pause and so on."""
    speaking = np.concatenate([np.full(n_chunks(s), i % 2 == 1) for i, s in enumerate(lengths)])
    return Excerpt.of(np.zeros(len(speaking) * CHUNK, np.float32), 0, speaking, speaking)


def test_segments_are_sentences_and_leave_out_the_pauses(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer
    text = tokenizer.encode(" Ask Mr. Grey, then. Yes and no")
    times = [0, 1.3, 1.6, 1.7, 2.1, 2.3, 3.0, 3.2, 4.0, 5.9, 6.4]
    spans = phrases(tokenizer, excerpt_of(1, 1.1, 0.2, 0.7, 0.5, 0.5, 1.6, 0.8, 1), text, times)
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
    spans = phrases(tokenizer, excerpt_of(0, 16), text, list(evenly(0, 16)(text)))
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
    spans = phrases(tokenizer, excerpt, text, times)
    assert "".join(tokenizer.to_bytes(run).decode() for *_, run in spans) == "".join(parts)
    edges = [0, *(time for start, end, _ in spans for time in (start, end)), excerpt.duration]
    assert all(earlier <= later + 1e-9 for earlier, later in pairwise(edges))


def test_words_give_up_the_pauses_beside_them():
    words = [Word(" first", 0, 1.4, 1), Word(" next", 1.4, 2.6, 1), Word(" c", 2.6, 2.9, 1)]
    trim_to_speech(excerpt_of(1, 1, 1), words)
    edges = [time for word in words for time in (word.start, word.end)]
    assert edges == pytest.approx([0.9, 1.4, 1.4, 2.0, 2.6, 2.9], abs=0.03)


def test_a_word_does_not_keep_a_hesitation_but_a_number_may_be_long():
    words = [Word(" and", 0, 2, 1), Word(" 1851", 2, 3.8, 1)]
    trim_to_speech(excerpt_of(0, 4), words)
    assert [word.start for word in words] == pytest.approx([1.3, 2])


@pytest.mark.parametrize(
    ("logprob", "condition", "is_heard_again"),
    [(-0.1, None, False), (-0.5, None, True), (-0.5, False, False)],
)
def test_doubtful_text_is_decoded_again_after_the_window_before(
    tiny_checkpoint, logprob, condition, is_heard_again
):
    def decode(window, search):
        has_history = search.prompt[0] == tiny_checkpoint.tokenizer.sot_prev
        return window.says(
            f"{TEXT} {'Again' if has_history else 'Once'} {window.number}.", logprob=logprob
        )

    engine = ScriptedEngine(tiny_checkpoint, decode, align=evenly(0, 7))
    audio = np.concatenate([clip(1), np.zeros(48000, np.float32)] * 3)
    text = engine.transcribe(
        audio,
        language="en",
        vad_parameters={"max_speech_duration_s": 8},
        condition_on_previous_text=condition,
    ).text
    later = "Again" if is_heard_again else "Once"
    assert text.replace(TEXT, "") == f" Once 0. {later} 1. {later} 2."
    histories = [engine.tokenizer.decode(search.prompt[1:-4]) for search in engine.searches]
    expected = [f"{TEXT} Once 0.", f"{TEXT} Once 1."] if is_heard_again else []
    assert list(filter(None, histories)) == expected
