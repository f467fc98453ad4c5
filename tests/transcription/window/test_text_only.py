"""Text decoded without timestamps: when it is accepted, and when it is decoded again."""

import dataclasses
from itertools import product

import numpy as np
import pytest

from tests.transcription.material import assert_in_order, clip
from tests.transcription.scripted import ScriptedEngine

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

    transcript, engine = run(align, word_timestamps=True, initial_prompt="Norland")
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


def test_so_does_a_checkpoint_that_names_no_alignment_heads(tiny_checkpoint):
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says_throughout(" timed"))
    layers, heads = engine.config.n_text_layer, engine.config.n_head
    upper_half = tuple(product(range(layers // 2, layers), range(heads)))
    engine.config = dataclasses.replace(engine.config, alignment_heads=upper_half)
    engine.transcribe(clip(1), language="en")
    assert [search.timestamps for search in engine.searches] == [True]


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
