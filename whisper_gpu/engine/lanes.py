"""Whose work this is. Every task that a call starts inherits the call's lane."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, TypeVar

T = TypeVar("T")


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


class LaneThreads(ThreadPoolExecutor):
    """The loop's pool, with threads apart for each lane, so that none queues behind another."""

    def __init__(self) -> None:
        super().__init__()  # asyncio takes no other kind of executor
        self._pools = {
            lane: ThreadPoolExecutor(thread_name_prefix=f"whisper-gpu-{lane.name.lower()}")
            for lane in Lane
        }

    def submit(self, fn: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return self._pools[current_lane.get()].submit(fn, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait, cancel_futures=cancel_futures)
