"""Keeps what a callback of `Model.submit` raises from ending the thread that serves every caller.

asyncio treats SystemExit and KeyboardInterrupt as orders to stop its loop, and CancelledError as a
cancellation. An ordinary exception needs no help: it fails the one task that it is raised in.
"""

import logging
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _CallbackError(Exception):
    """Carries its cause, which is no ordinary exception, through the engine's loop."""


def contained(callback: Callable[P, object] | None) -> Callable[P, None] | None:
    """The same callback, raising ordinary exceptions only. `CallersFuture` restores the others."""
    if callback is None:
        return None

    def call(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            callback(*arguments, **keywords)
        except Exception:
            raise
        except BaseException as error:
            raise _CallbackError from error

    return call


class CallersFuture(Future[T]):
    """Ends as the engine's future does, and cancels it if cancelled itself."""

    def __init__(self, work: Future[T]) -> None:
        super().__init__()
        self._work = weakref.ref(work)  # it holds this future, and a cycle would keep the audio
        work.add_done_callback(self._settle)

    def cancel(self) -> bool:
        work = self._work()
        return work.cancel() if work else self.cancelled()

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        def call(future: Future[T]) -> None:
            try:
                fn(future)
            except BaseException:  # the call is over, so there is nothing left to end
                logging.getLogger("whisper_gpu").exception("a future's done callback failed")

        super().add_done_callback(call)

    def _settle(self, work: Future[T]) -> None:
        if work.cancelled():
            super().cancel()
            self.set_running_or_notify_cancel()  # wakes `concurrent.futures.wait`
        elif (error := work.exception()) is None:
            self.set_result(work.result())
        else:
            self.set_exception(error.__cause__ if isinstance(error, _CallbackError) else error)
