"""The stream that `Model.live` returns."""

import asyncio
import dataclasses
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Self

from whisper_gpu.api.engines import Work
from whisper_gpu.engine import Engine, Lane
from whisper_gpu.errors import Cancelled, OptionError
from whisper_gpu.options import Options
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription.live import Captioner, Inbox, LiveUpdate, Pcm, Wakeup

_SHORTEST, _LONGEST = 0.05, 30  # seconds between updates


class LiveStream:
    """Takes audio as it is spoken, and gives one reader updates: by `for`, `async for` or `poll`.

    Its work stops when a `with` over it is left, or it is dropped.
    """

    def __init__(
        self,
        submit: Callable[[Work[Transcript]], Future[Transcript]],
        options: Options,
        inbox: Inbox,
        interval: float,
        check_open: Callable[[], None],
    ) -> None:
        if not (isinstance(interval, int | float) and _SHORTEST <= interval <= _LONGEST):
            raise OptionError(
                f"interval cannot be {interval!r}: give seconds from {_SHORTEST} to {_LONGEST}"
            )
        self._inbox, self._check_open = inbox, check_open  # the latter keeps the model alive
        self._outbox = outbox = _Outbox()

        async def caption(engine: Engine, captioner: Captioner) -> Transcript:
            with engine.lane(Lane.LIVE):
                return await captioner.run(inbox, interval, outbox.put)

        # The captioner is made in the caller's thread, so that its refusals are raised there.
        self._work = submit(lambda engine: caption(engine, Captioner(engine, options)))
        self._work.add_done_callback(lambda _: outbox.close())
        weakref.finalize(self, self._work.cancel).atexit = False

    @property
    def backlog(self) -> float:
        """Seconds of audio that have been fed, and wait for the model."""
        return self._inbox.seconds

    def feed(self, pcm: Pcm) -> None:
        """Add audio, from any thread and without waiting.

        Bytes are 16-bit little-endian PCM, and may be split anywhere. An array is (samples,) or
        (samples, channels).
        """
        self._check_open()
        self._check_work()
        self._inbox.feed(pcm)

    def end(self) -> None:
        """Say that no more audio will come. The updates end once all the text is final."""
        self._inbox.end()

    def poll(self) -> LiveUpdate | None:
        """What has changed since the last update, if anything, without waiting."""
        update = self._outbox.take()
        if update is None:
            self._check_work()
        return update

    def result(self) -> Transcript:
        """End the audio, and wait for the whole transcript."""
        self.end()
        return self._outcome()

    def cancel(self) -> None:
        """Stop the work, from any thread. Asking for more then raises `Cancelled`."""
        self._work.cancel()
        self.end()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LiveUpdate:
        self._outbox.arrival().result()
        if update := self.poll():
            return update
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveUpdate:
        await asyncio.wrap_future(self._outbox.arrival())
        if update := self.poll():
            return update
        raise StopAsyncIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def _check_work(self) -> None:
        if self._work.done():
            self._outcome()

    def _outcome(self) -> Transcript:
        try:
            return self._work.result()
        except CancelledError:
            raise Cancelled("the live stream was cancelled, or its model closed") from None


class _Outbox:
    """Holds one update, into which later ones merge until it is taken."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the collector may cancel a dropped stream inside `put`
        self._update: LiveUpdate | None = None
        self._wakeup = Wakeup()
        self._is_closed = False

    def arrival(self) -> Future[None]:
        """Is done once there is an update, or there will be no more."""
        with self._lock:
            return self._wakeup.wait(is_ready=self._is_closed or self._update is not None)

    def put(self, update: LiveUpdate) -> None:
        with self._lock:
            if unread := self._update:
                final, segments = unread.final + update.final, unread.segments + update.segments
                update = dataclasses.replace(update, final=final, segments=segments)
            self._update = update
            self._wakeup.notify()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._wakeup.notify()

    def take(self) -> LiveUpdate | None:
        with self._lock:
            update, self._update = self._update, None
            return update
