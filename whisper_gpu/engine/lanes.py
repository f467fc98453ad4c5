"""Whose work this is. Every task that a call starts inherits the call's lane."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

# Long recordings that read a block at once. Each spreads its decoding over all cores, so more would
# only fight for the GIL, which delays every first window and leaves none of it to a clip.
LONG_READERS = 3
READERS_PATIENCE = 2  # seconds; reads that hang on a disk must not stop all the others


class Lane(Enum):
    BATCH = auto()  # only its throughput counts
    LONG = auto()  # a recording that leaves room for others, since a clip may come at any moment
    CLIP = auto()
    LIVE = auto()

    @property
    def is_pressing(self) -> bool:
        """Someone is waiting for it, and it needs little."""
        return self is Lane.CLIP or self is Lane.LIVE


current_lane = ContextVar("lane", default=Lane.BATCH)


class Reading(partial[T]):
    """Work for the loop's pool that reads a block of a recording."""

    turn = 0.0  # when it counts as having been asked for, by `time.monotonic`


class LaneThreads(ThreadPoolExecutor):
    """The loop's pool, with threads apart for each lane, so that none queues behind another."""

    def __init__(self) -> None:
        super().__init__()  # asyncio takes no other kind of executor
        self._pools = {
            lane: ThreadPoolExecutor(thread_name_prefix=f"whisper-gpu-{lane.name.lower()}")
            for lane in Lane
        }
        self._long_readers = ThreadPoolExecutor(thread_name_prefix="whisper-gpu-reader")
        self._reading = threading.Semaphore(LONG_READERS)
        self._unread: dict[Future[Any], Reading[Any]] = {}
        self._lock = threading.Lock()

    def submit(self, fn: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        lane = current_lane.get()
        if lane is Lane.LONG and isinstance(fn, Reading):
            future: Future[T] = Future()
            with self._lock:
                self._unread[future] = fn
            self._long_readers.submit(self._read_next)
            return future
        return self._pools[lane].submit(fn, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future in list(self._unread) if cancel_futures else ():
            future.cancel()
        for pool in (*self._pools.values(), self._long_readers):
            pool.shutdown(wait, cancel_futures=cancel_futures)

    def _read_next(self) -> None:
        has_turn = self._reading.acquire(timeout=READERS_PATIENCE)
        with self._lock:
            future = min(self._unread, key=lambda each: self._unread[each].turn)
            read = self._unread.pop(future)
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(read())
        except BaseException as error:
            future.set_exception(error)
            del future, read  # the error holds this frame, and that cycle would keep the audio
        finally:
            if has_turn:
                self._reading.release()
