"""Order, laziness and cancelling, on the real engine's loop with scripted recordings."""

import asyncio
import gc
import itertools
import threading
import weakref
from collections import defaultdict

import pytest

from whisper_gpu import (
    AudioError,
    Cancelled,
    ModelError,
    OptionError,
    Segment,
    Transcript,
    load_model,
)
from whisper_gpu.api import jobs

PATIENCE = 30  # seconds; only a failing test waits this long


class Script:
    """A recording gives a segment at once. One named "slow..." then waits until it is let go."""

    def __init__(self):
        self.go = threading.Event()
        self.ended = defaultdict(threading.Event)

    async def transcribe(
        self, engine, audio, options, *, sample_rate, on_segment, on_progress, **_
    ):
        segment = Segment(start=0, end=1, text=audio)
        try:
            if audio == "bad":
                raise AudioError("not audio")
            if on_segment:
                on_segment(segment)
            if on_progress:
                on_progress(1, 2)
            while audio.startswith("slow") and not self.go.is_set():
                await asyncio.sleep(0.001)
            return Transcript(text=audio, segments=[segment], language=options.language)
        finally:
            self.ended[audio].set()

    def has_ended(self, audio):
        return self.ended[audio].wait(PATIENCE)


@pytest.fixture
def script(monkeypatch):
    script = Script()
    script.ended.update({name: threading.Event() for name in ("slow", "quick")})
    monkeypatch.setattr(jobs, "transcribe_recording", script.transcribe)
    yield script
    script.go.set()


def test_outcomes_and_segments_keep_the_input_order(tiny_model, script):
    seen = []

    def on_progress(source, done, total):
        if source == "quick":
            script.go.set()

    for outcome in tiny_model.transcribe_many(
        ["slow", "bad", "quick"],
        on_segment=lambda source, segment: seen.append(f"segment of {source}"),
        on_progress=on_progress,
    ):
        seen.append(type(outcome.error) if outcome.result is None else outcome.result.text)
    assert seen == ["segment of slow", "slow", AudioError, "segment of quick", "quick"]


def test_unordered_outcomes_come_as_they_finish(tiny_model, script):
    outcomes = tiny_model.transcribe_many(["slow", "quick"], ordered=False)
    assert next(outcomes).source == "quick"
    script.go.set()
    assert [outcome.source for outcome in outcomes] == ["slow"]


def test_each_input_may_have_its_own_options(tiny_model, script):
    inputs = ["a", {"audio": "b", "language": "de"}, {"audio": "c", "langage": "de"}, {"x": 1}]
    a, b, misspelt, no_audio = tiny_model.transcribe_many(inputs, language="en")
    assert (a.result.language, b.result.language) == ("en", "de")
    assert b.source is inputs[1]
    assert isinstance(misspelt.error, OptionError)
    assert isinstance(no_audio.error, OptionError)


def test_mistakes_in_the_call_are_raised_at_once(tiny_model):
    with pytest.raises(OptionError, match="use transcribe"):
        tiny_model.transcribe_many("a.wav")
    with pytest.raises(OptionError, match="beam_size"):
        tiny_model.transcribe_many([], beam_size=0)


def test_an_endless_iterable_is_read_only_so_far_ahead(tiny_model, script):
    taken = itertools.count()
    outcomes = tiny_model.transcribe_many(str(number) for number in taken)
    first = [outcome.result.text for outcome in itertools.islice(outcomes, 2000)]
    assert first == [str(number) for number in range(2000)]
    assert next(taken) <= 2000 + jobs._BACKLOG * jobs._MAX_RUNNING


def test_a_failing_iterable_loses_no_earlier_result(tiny_model, script):
    def inputs():
        yield "slow"
        script.go.set()
        raise KeyError("no more")

    outcomes = tiny_model.transcribe_many(inputs())
    assert next(outcomes).result.text == "slow"
    with pytest.raises(KeyError, match="no more"):
        next(outcomes)


def test_a_callback_runs_in_the_callers_thread_and_stalls_nobody(tiny_model, script):
    seen = []

    def on_progress(done, total):
        seen.append((threading.current_thread(), tiny_model.transcribe("quick").text))

    tiny_model.transcribe("a", on_progress=on_progress)
    assert seen == [(threading.current_thread(), "quick")]


def test_a_failing_callback_stops_the_work(tiny_model, script):
    with pytest.raises(ZeroDivisionError):
        tiny_model.transcribe("slow", on_progress=lambda done, total: 1 / 0)
    assert script.has_ended("slow")


def test_leaving_the_loop_stops_the_work(tiny_model, script):
    stream = tiny_model.stream("slow")
    for _ in stream:
        break
    assert script.has_ended("slow")
    with pytest.raises(Cancelled):
        stream.result()


def test_dropping_a_stream_stops_the_work(tiny_model, script):
    assert next(tiny_model.stream("slow")).text == "slow"
    assert script.has_ended("slow")


def test_another_thread_can_cancel(tiny_model, script):
    stream = tiny_model.stream("slow")
    next(stream)
    threading.Timer(0.05, stream.cancel).start()
    with pytest.raises(Cancelled):
        next(stream)
    assert script.has_ended("slow")


def test_a_stream_raises_its_recordings_error(tiny_model, script):
    stream = tiny_model.stream("bad")
    with pytest.raises(AudioError):
        list(stream)
    with pytest.raises(AudioError):
        stream.result()


def test_closing_a_model_ends_its_work_and_its_threads(device, script):
    before = set(threading.enumerate())
    with load_model("tiny", device) as model:
        stream = model.stream("slow")
        next(stream)
    with pytest.raises(Cancelled, match="closed"):
        next(stream)
    with pytest.raises(ModelError, match="closed"):
        model.transcribe("quick")
    model.close()
    assert set(threading.enumerate()) <= before


def test_a_stream_keeps_its_model_alive(device, script):
    assert load_model("tiny", device).stream("quick").result().text == "quick"


def test_inputs_and_models_are_freed_without_the_cycle_collector(device, monkeypatch):
    class Name(str):
        pass

    monkeypatch.setattr(jobs, "transcribe_recording", lambda *_, **__: asyncio.sleep(0))
    alive = weakref.WeakSet()

    def inputs():
        for number in range(50):
            alive.add(name := Name(number))
            yield name

    before = set(threading.enumerate())
    gc.disable()
    try:
        outcomes = load_model("tiny", device).transcribe_many(inputs())
        assert sum(outcome.error is None for outcome in outcomes) == 50
        del outcomes
        assert not alive
        assert set(threading.enumerate()) <= before
    finally:
        gc.enable()
