"""What waits in the scheduler's queues."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from ..search.request import Search
from .lanes import Lane, current_lane

# Up to 30 s of samples, or what makes their (n_mels, 3000) log-mel on the device.
WindowAudio = np.ndarray | Callable[[], Tensor]


def _future() -> asyncio.Future[Any]:
    return asyncio.get_running_loop().create_future()


@dataclass(eq=False, kw_only=True)
class Request:
    reply: asyncio.Future[Any] = field(default_factory=_future)

    def answer(self, value: Any) -> None:
        if not self.reply.done():  # its caller may have left
            self.reply.set_result(value)

    def fail(self, error: Exception) -> None:
        if not self.reply.done():
            self.reply.set_exception(error)


@dataclass(eq=False, kw_only=True)
class Slot(Request):
    """A window's place in the engine. The reply comes when its encoding has been queued."""

    audio: WindowAudio
    max_width: int
    priority: int
    lane: Lane = field(default_factory=current_lane.get)
    turn: int = 0  # its place in the queues, from its arrival and its priority
    failures_alone: int = 0  # times that memory ran out with no other window open
    cross_cache: Tensor | None = None


@dataclass(eq=False, kw_only=True)
class Job(Request):
    """A use of the decoder on an open window. It borrows rows for as long as it runs."""

    slot: Slot
    search: Search
    positions: int = 0  # of self-attention cache, for each row
    rows: tuple[int, ...] = ()


class Decode(Job):
    """A prefill, then steps until the search ends."""


class Detect(Job):
    """A prefill of `sot`, for the probabilities of the languages."""


@dataclass(eq=False, kw_only=True)
class Align(Job):
    """A prefill of the whole text, for the time of each token."""

    skipped: int  # tokens before `notimestamps`
    frames: int  # encoder frames of real audio
    wants_probabilities: bool
