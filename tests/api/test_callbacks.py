"""Whatever a callback raises ends its own call, and no other."""

import asyncio
import concurrent.futures
import sys

import numpy as np
import pytest

from tests.api.test_inputs import held_up
from tests.transcription.material import clip

QUICK = {"language": "en", "beam_size": 1}
PATIENCE = 60  # seconds; only a failing test waits this long
SILENCE = np.zeros(1600, np.float32)
KINDS = [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, ValueError]


def raising(error):
    def callback(*_):
        raise error

    return callback


@pytest.mark.parametrize("options", [{}, {"mode": "sequential"}, {"split_channels": True}], ids=str)
def test_sys_exit_on_a_segment_leaves_other_calls_running(tiny_model, options):
    failing = tiny_model.submit(clip(2), on_segment=lambda _: sys.exit(3), **QUICK, **options)
    assert failing.exception(PATIENCE).code == 3
    assert tiny_model.submit(SILENCE).result(PATIENCE).text == ""


@pytest.mark.parametrize("kind", KINDS)
def test_the_future_gets_what_was_raised(tiny_model, kind):
    with held_up(tiny_model):
        failing = tiny_model.submit(SILENCE, on_progress=raising(error := kind()))
        other = tiny_model.submit(SILENCE)
    assert failing.exception(PATIENCE) is error
    assert other.result(PATIENCE).text == ""


def test_sys_exit_when_a_future_is_done_is_logged(tiny_model, caplog):
    called = []
    with held_up(tiny_model):
        future = tiny_model.submit(SILENCE)
        future.add_done_callback(sys.exit)
        future.add_done_callback(called.append)
    assert future.result(PATIENCE).text == tiny_model.submit(SILENCE).result(PATIENCE).text == ""
    assert called == [future]
    assert "SystemExit" in caplog.text


def test_a_cancelled_future_wakes_those_who_wait(tiny_model):
    with held_up(tiny_model):
        future = tiny_model.submit(SILENCE)
        assert future.cancel()
        assert concurrent.futures.wait([future], PATIENCE).done == {future}
    assert future.cancelled()


@pytest.mark.parametrize("kind", KINDS)
def test_every_other_call_raises_it_in_the_callers_thread(tiny_model, kind):
    for call in (
        lambda **given: tiny_model.transcribe(SILENCE, **given),
        lambda **given: tiny_model.stream(SILENCE, **given).result(),
        lambda **given: list(tiny_model.transcribe_many([SILENCE], **given)),
    ):
        with pytest.raises(kind):
            call(on_progress=raising(kind()))
    assert tiny_model.transcribe(SILENCE).text == ""
