"""Whose work this is. Every task that a call starts inherits the call's lane."""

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


class LaneThreads(ThreadPoolExecutor):
    """The loop's pool, with threads apart for each lane, so that none queues behind another."""

    def __init__(self) -> None:
        super().__init__()  # asyncio takes no other kind of executor
        self._pools = {
            lane: ThreadPoolExecutor(thread_name_prefix=f"whisper-gpu-{lane.name.lower()}")
            for lane in Lane
        }
        self._long_readers = ThreadPoolExecutor(LONG_READERS, "whisper-gpu-reader")

    def submit(self, fn: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        lane = current_lane.get()
        is_limited = lane is Lane.LONG and isinstance(fn, Reading)
        pool = self._long_readers if is_limited else self._pools[lane]
        return pool.submit(fn, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in (*self._pools.values(), self._long_readers):
            pool.shutdown(wait, cancel_futures=cancel_futures)
