import gc
import threading
import weakref
from concurrent.futures import wait

import pytest

from whisper_gpu.engine import lanes
from whisper_gpu.engine.lanes import Lane, LaneThreads, Reading, current_lane


@pytest.fixture
def busy(monkeypatch):
    """Threads whose one reader of long recordings is held, and the event that lets it go."""
    monkeypatch.setattr(lanes, "LONG_READERS", 1)
    monkeypatch.setattr(lanes, "READERS_PATIENCE", 60)
    started, released = threading.Event(), threading.Event()
    token, threads = current_lane.set(Lane.LONG), LaneThreads()
    threads.submit(Reading(lambda: started.set() or released.wait()))
    started.wait()
    yield threads, released
    released.set()
    threads.shutdown()
    current_lane.reset(token)


def reading(turn, work):
    read = Reading(work, turn)
    read.turn = turn
    return read


def test_blocks_are_read_in_the_order_of_their_turns(busy):
    threads, released = busy
    order = []
    futures = {turn: threads.submit(reading(turn, order.append)) for turn in (3, 1, 4, 2)}
    futures.pop(4).cancel()
    released.set()
    wait(futures.values())
    assert order == [1, 2, 3]


def test_a_failed_read_fails_only_its_own_recording(busy):
    threads, released = busy
    failing, sound = (threads.submit(reading(turn, lambda n: 1 / n)) for turn in (0, 2))
    released.set()
    assert isinstance(failing.exception(), ZeroDivisionError) and sound.result() == 0.5


def test_a_failed_read_goes_without_the_cycle_collector(busy):
    threads, released = busy
    read, gone = reading(0, lambda n: 1 / n), threading.Event()
    weakref.finalize(read, gone.set)
    gc.disable()
    try:
        threads.submit(read)
        del read
        released.set()
        assert gone.wait(10)
    finally:
        gc.enable()


def test_closing_cancels_the_reads_that_wait(busy):
    threads, _ = busy
    waiting = threads.submit(reading(1, str))
    threads.shutdown(wait=False, cancel_futures=True)
    assert waiting.cancelled()
