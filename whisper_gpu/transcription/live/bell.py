"""Waking one waiter, which may be a thread or a coroutine on any loop."""

from concurrent.futures import Future


class Bell:
    """Its owner calls both methods under the lock that guards what is waited for."""

    def __init__(self) -> None:
        self._waiter: Future[None] | None = None

    def listen(self, *, is_ready: bool) -> Future[None]:
        waiter = self._waiter = Future[None]()
        if is_ready:
            self.ring()
        return waiter

    def ring(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and waiter.set_running_or_notify_cancel():  # it may have timed out
            waiter.set_result(None)
