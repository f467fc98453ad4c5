"""How windows take turns, and how none of them outlives a failure or a cancellation."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from whisper_gpu.engine import Engine, current_lane

T = TypeVar("T")

# The priorities of windows. Lower ones get a slot first.
URGENT = -1  # other work waits for it: language detection, a retry or a live caption
FIRST = 0  # those that a recording's first text needs, so that a clip need not wait for a film
LATER = 1

_MOST_READ_AHEAD = 160  # windows: a GPU's full batch and a quarter more, or 310 MB of samples


def read_ahead(engine: Engine) -> asyncio.Semaphore:
    """One limit on the unfinished windows of a lane's recordings, so that memory is bounded."""
    size = min(2 * engine.capacity, _MOST_READ_AHEAD)
    return engine.shared((read_ahead, current_lane.get()), lambda: asyncio.Semaphore(size))


async def start_within(
    limit: asyncio.Semaphore, group: asyncio.TaskGroup, work: Callable[[], Coroutine[Any, Any, T]]
) -> asyncio.Task[T]:
    """Wait for a place under the limit, and start a task that holds it until the task ends."""
    await limit.acquire()
    try:
        task = group.create_task(work())
    except RuntimeError:  # the group is already shutting down
        limit.release()
        raise
    task.add_done_callback(lambda _: limit.release())
    return task


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group that raises its first error as it is, so that callers can catch it by type."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


async def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with task_group() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
    return [task.result() for task in tasks]
