"""Calls that come one by one, as a server's do, and share an engine."""

import asyncio
import io
import queue
import threading
from concurrent.futures import Future

import numpy as np
import pytest
import soundfile

from whisper_gpu import AudioError, load_model
from whisper_gpu.engine import Lane, current_lane, lanes
from whisper_gpu.transcription.reader import BlockReader

PATIENCE = 120  # seconds


@pytest.fixture(scope="module")
def model(device):
    with load_model("tiny", device, batch_size=4) as model:
        yield model


def silence(seconds):
    return np.broadcast_to(np.float32(0), seconds * 16000)


@pytest.fixture
def started(monkeypatch):
    """The length and the lane of each recording that starts, and a future that ends it."""
    started = queue.SimpleQueue()

    async def transcribe(engine, audio, **_):
        started.put((len(audio) // 16000, current_lane.get(), end := Future()))
        await asyncio.wrap_future(end)

    monkeypatch.setattr("whisper_gpu.api.model.transcribe_recording", transcribe)
    return started


def test_a_recording_waits_only_for_others_of_about_its_length(model, started):
    calls = [model.submit(silence(3600)) for _ in range(6)]
    films = [started.get(timeout=PATIENCE) for _ in range(4)]
    for seconds, lane in ((120, Lane.LONG), (50, Lane.CLIP), (1, Lane.CLIP)):
        calls.append(model.submit(silence(seconds)))
        assert started.get(timeout=PATIENCE)[:2] == (seconds, lane)
    assert started.empty()
    films[0][2].set_result(None)
    assert started.get(timeout=PATIENCE)[:2] == (3600, Lane.LONG)
    for call in calls:
        call.cancel()


def test_a_refusal_does_not_wait_for_its_turn(model, started, monkeypatch):
    calls = [model.submit(silence(100)) for _ in range(4)]
    for _ in calls:
        started.get(timeout=PATIENCE)
    monkeypatch.undo()
    soundfile.write(wav := io.BytesIO(), silence(100), 16000, format="WAV")
    for audio, cause in ((wav.getvalue(), "longer than 90 s"), (b"words " * 300_000, "not audio")):
        with pytest.raises(AudioError, match=cause):
            model.submit(audio, max_duration=90).result(PATIENCE)
    for call in calls:
        call.cancel()


def test_a_live_stream_does_not_wait_for_the_threads_of_recordings(model):
    release, engine = threading.Event(), model._engine()

    async def take_every_thread(lane):
        with engine.lane(lane):
            await asyncio.gather(*(asyncio.to_thread(release.wait) for _ in range(40)))

    for lane in (Lane.BATCH, Lane.LONG, Lane.CLIP):
        engine.submit(take_every_thread(lane))
    try:
        with model.live() as stream:
            stream.feed(silence(1))
            stream.end()
            assert stream._work.result(PATIENCE).duration == 1
    finally:
        release.set()


@pytest.fixture
def reads(monkeypatch):
    """An event for each long recording that has begun to read, which lets it go on."""
    begun, events, decode = queue.SimpleQueue(), [], BlockReader._decode

    def decode_when_told(reader):
        if threading.current_thread().name.startswith("whisper-gpu-reader"):
            events.append(go_on := threading.Event())
            begun.put(go_on)
            go_on.wait(PATIENCE)
        return decode(reader)

    monkeypatch.setattr(BlockReader, "_decode", decode_when_told)
    yield begun
    for event in events:
        event.set()


def test_few_long_recordings_read_at_once(model, reads, monkeypatch):
    monkeypatch.setattr(lanes, "READERS_PATIENCE", PATIENCE)
    calls = [model.submit(silence(70)) for _ in range(lanes.LONG_READERS + 1)]
    first = [reads.get(timeout=PATIENCE) for _ in range(lanes.LONG_READERS)]
    assert model.submit(silence(1)).result(PATIENCE).duration == 1
    assert reads.empty()
    for go_on in first:
        go_on.set()
    reads.get(timeout=PATIENCE).set()
    assert {call.result(PATIENCE).duration for call in calls} == {70}


def test_reads_that_hang_do_not_stop_other_recordings(model, reads, monkeypatch):
    monkeypatch.setattr(lanes, "READERS_PATIENCE", 0.01)
    hanging = [model.submit(silence(70)) for _ in range(lanes.LONG_READERS)]
    for _ in hanging:
        reads.get(timeout=PATIENCE)
    healthy = model.submit(silence(80))
    reads.get(timeout=PATIENCE).set()
    assert healthy.result(PATIENCE).duration == 80
    assert all(call.cancel() for call in hanging)
