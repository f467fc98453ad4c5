"""Text decoded without timestamps: when it is accepted, and when it is decoded again."""

import contextlib
import dataclasses
from itertools import product

import av
import numpy as np
import pytest

from tests.transcription.material import assert_in_order, clip, join, words
from tests.transcription.scripted import ScriptedEngine

TEXT = " And Mister John Dashwood had then leisure to consider how much there might be to do."
TIMED = (
    " This is timed, and it contains considerably more letters than whatever came before it did."
)


def evenly(start, end):
    return lambda tokens: np.linspace(start, end, len(tokens) + 1)


def with_gap(tokens):
    return [*np.linspace(0, 1, 8), *np.linspace(6, 7, len(tokens) - 7)]


@pytest.fixture
def run(tiny_checkpoint):
    def transcribe(align, scores=(), **options):
        def decode(window, search):
            if search.timestamps:
                return window.says(0, TIMED, window.seconds)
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
        pytest.param(evenly(5, 7), {}, id="skips the start"),
        pytest.param(with_gap, {}, id="skips the middle"),
        pytest.param(evenly(0, 2), {}, id="stops early"),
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


def test_a_hesitation_is_no_skipped_speech(run):
    transcript, engine = run(lambda tokens: [*np.linspace(0, 3, 8), *evenly(5, 7)(tokens[8:])])
    assert transcript.text == TEXT and len(engine.searches) == 1


def test_a_draft_stands_if_the_retry_finds_no_more(tiny_checkpoint):
    def decode(window, search):
        return window.says(0, TEXT.upper() if search.timestamps else TEXT, window.seconds)

    engine = ScriptedEngine(tiny_checkpoint, decode, align=with_gap)
    assert engine.transcribe(clip(1), language="en").text == TEXT
    assert [search.timestamps for search in engine.searches] == [False, True]


def test_drawn_out_speech_keeps_all_its_words(tiny_model):
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=16000, layout="mono")
    halving = graph.add("atempo", "0.5"), graph.add("atempo", "0.8")
    graph.link_nodes(source, *halving, graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(clip(3)[None], format="flt", layout="mono")
    frame.sample_rate = 16000
    graph.push(frame)
    graph.push(None)
    blocks = []
    with contextlib.suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    heard, in_sequence = (
        words(tiny_model.transcribe(np.concatenate(blocks), language="en", mode=mode).text)
        for mode in ("parallel", "sequential")
    )
    assert heard == in_sequence and {"unless", "hearted", "selfish"} <= set(heard)


def test_a_prompt_does_not_swallow_the_sentence_that_it_matches(tiny_model):
    options = {"audio": join(2, 3), "language": "en", "beam_size": 1}
    plain = tiny_model.transcribe(**options)
    prompted = tiny_model.transcribe(initial_prompt=plain.segments[0].text, **options)
    assert words(prompted.text)[:8] == words(plain.text)[:8]
