"""The threads and files that decoding holds, under closing, cancelling and exit."""

import gc
import io
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.audio.made import save
from tests.transcription.material import clip
from whisper_gpu import Cancelled, load_model
from whisper_gpu.audio import EncodedFile, captured

PATIENCE = 60  # seconds; only a failing test waits this long


def test_closing_ends_the_threads_of_a_recording_under_way(device):
    before = set(threading.enumerate())
    endless = np.broadcast_to(np.float32(0), 10**10)
    with load_model("tiny", device) as model, ThreadPoolExecutor(1) as caller:
        call = caller.submit(model.transcribe, endless)
        while not any("audio" in thread.name for thread in set(threading.enumerate()) - before):
            assert not call.done()
            threading.Event().wait(0.01)
        model.close()
        with pytest.raises(Cancelled):
            call.result(PATIENCE)
    assert set(threading.enumerate()) <= before


def test_cancelling_stops_a_decoder_in_the_middle_of_a_read(tiny_model, monkeypatch):
    """As in the search through a large file, which gives no samples while it lasts."""
    started, stopped = threading.Event(), threading.Event()

    def find(file, pattern, start):
        started.set()
        if file.cancelled.wait(PATIENCE) and not file.read(0, 1):
            stopped.set()

    monkeypatch.setattr(EncodedFile, "find", find)
    stream = tiny_model.stream(save(clip(2), "FLAC"))
    threading.Thread(target=lambda: started.wait(PATIENCE) and stream.cancel()).start()
    with pytest.raises(Cancelled):
        next(stream)
    assert stopped.wait(PATIENCE)


def test_a_program_that_leaves_work_running_still_exits():
    program = """
import threading, time, numpy, whisper_gpu
model = whisper_gpu.load_model("tiny", "cpu")
endless = numpy.broadcast_to(numpy.float32(0), 10**10)
threading.Thread(target=lambda: list(model.transcribe_many([endless])), daemon=True).start()
while not any("audio" in thread.name for thread in threading.enumerate()):
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", program], timeout=3 * PATIENCE)
    assert done.returncode == 0


@pytest.mark.parametrize("options", [{}, {"split_channels": True}], ids=str)
def test_the_copy_of_a_pipe_goes_without_the_cycle_collector(tiny_model, options):
    file = captured(io.BufferedReader(io.BytesIO(save(np.zeros((16_000, 2))))))
    gone = threading.Event()
    weakref.finalize(file.storage, gone.set)
    gc.disable()
    try:
        assert sum(1 for _ in tiny_model.transcribe_many([file], **options)) == 1
        del file
        assert gone.wait(PATIENCE)
    finally:
        gc.enable()


def test_a_cancelled_recording_goes_without_the_cycle_collector(tiny_model, monkeypatch):
    monkeypatch.setattr("whisper_gpu.api.model.captured", lambda audio: audio)  # to watch it go
    audio, gone = np.tile(clip(1), 100), threading.Event()
    scheduler = tiny_model._engine()._batcher._scheduler
    weakref.finalize(audio, gone.set)
    gc.disable()
    try:
        future = tiny_model.submit(audio, language="en")
        while not (scheduler.open_slots() or future.done()):
            gone.wait(0.001)
        assert future.cancel()
        del audio, future
        assert gone.wait(PATIENCE)
    finally:
        gc.enable()
