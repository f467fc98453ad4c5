import logging

import pytest

from tests.transcription.material import clip
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.transcription.window.faults import is_looping, without_loop

EOT = 1000
OPENING = list(range(100, 120))


@pytest.mark.parametrize("period", [1, 2, 7, 25])
def test_a_loop_is_found_and_cut_back_to_one_phrase(period):
    phrase = list(range(period))
    tokens = OPENING + phrase * max(4, 40 // period)
    assert is_looping(tokens, EOT)
    assert without_loop(tokens, EOT) == OPENING + phrase


def test_rising_timestamps_do_not_hide_a_loop():
    tokens = [token for time in range(1001, 1013) for token in (time, 1, 2, 3, time + 1)]
    assert is_looping(tokens, EOT)


@pytest.mark.parametrize(
    "tokens",
    [[], OPENING * 3, OPENING + [1, 2] * 6, [1] * 40 + OPENING],
    ids=["nothing", "a sentence three times", "a word six times", "a loop that has ended"],
)
def test_repetition_that_people_make_is_left_alone(tokens):
    assert not is_looping(tokens, EOT)
    assert without_loop(tokens, EOT) == tokens


TEXT = " And Mister John Dashwood had then leisure to consider how much there might be to do."


@pytest.mark.parametrize(
    ("mode", "answers", "retries"),
    [
        ("parallel", [], {}),
        ("parallel", [{"logprob": -2}] * 2, {"improbable": 2}),
        ("parallel", [{"parts": [" no" * 40], "ending": "abandoned"}], {"loop": 1}),
        ("parallel", [{"ending": "limit"}], {"cut off": 1}),
        ("parallel", [{"parts": [" And."]}], {"skipped speech": 1}),
        ("parallel", [{"parts": []}, {"parts": [0, TEXT, 4, 4]}], {"empty": 1, "missing tail": 1}),
        ("parallel", [{"parts": []}, {"parts": [0, TEXT, 1]}], {"empty": 1, "skipped speech": 1}),
        ("sequential", [{"parts": [0, TEXT * 4, " So.", 7]}], {"repetitive": 1}),
    ],
)
def test_each_retry_is_counted_under_its_cause(tiny_checkpoint, caplog, mode, answers, retries):
    """After the given answers, the model says a sentence that fits."""
    answers = iter(answers)

    def decode(window, search):
        answer = {"parts": [0, TEXT, window.seconds], **next(answers, {})}
        return window.says(*answer.pop("parts"), **answer)

    engine = ScriptedEngine(tiny_checkpoint, decode)
    with caplog.at_level(logging.DEBUG, "whisper_gpu"):
        engine.transcribe(clip(1), language="en", mode=mode)
    [record] = caplog.records
    assert (record.counts.windows, record.counts.retries) == (1, retries)
    assert record.counts.decodings == len(engine.searches) == 1 + sum(retries.values())
    assert f"windows 1, decodings {len(engine.searches)}" in record.getMessage()
