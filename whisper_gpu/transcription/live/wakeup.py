"""Waking one waiter, which may be a thread or a coroutine on any loop."""

from concurrent.futures import Future


class Wakeup:
    """Like a condition variable: its owner calls both methods under the lock on the state."""

    def __init__(self) -> None:
        self._waiter: Future[None] | None = None

    def wait(self, *, is_ready: bool) -> Future[None]:
        """A future that is done at the next `notify`, or at once if the state `is_ready`."""
        waiter = self._waiter = Future[None]()
        if is_ready:
            self.notify()
        return waiter

    def notify(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and waiter.set_running_or_notify_cancel():  # it may have timed out
            waiter.set_result(None)
