"""A checkpoint on a device, in the precision that was last asked for."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from whisper_gpu.engine import Engine
from whisper_gpu.errors import ModelError, OptionError
from whisper_gpu.model.precision import Precision

T = TypeVar("T")
Work = Callable[[Engine], Coroutine[Any, Any, T]]


class EngineKeeper:
    """Keeps one engine. A call in another precision replaces it, once its own calls have ended."""

    def __init__(self, load: Callable[[Precision], Engine], *, is_capped: bool) -> None:
        """`is_capped` says that an engine may use all the memory allowed, so two never overlap."""
        self._load, self._is_capped = load, is_capped
        self._engines: dict[Precision, Engine] = {}
        self._n_calls = Counter[Precision]()  # under way
        self.latest: Precision | None = None  # the one asked for last
        self._is_closed = False
        self._lock = threading.RLock()  # the collector may end a dropped call in any thread

    def submit(self, precision: Precision, work: Work[T]) -> Future[T]:
        self._begin(precision)
        try:
            engine = self._engine(precision)
            future = engine.submit(work(engine))
        except BaseException:
            self._end(precision)
            raise
        future.add_done_callback(lambda _: self._end(precision))
        return future

    def load(self, precision: Precision) -> Engine:
        """The engine, which lasts until another precision is asked for."""
        self._begin(precision)
        try:
            return self._engine(precision)
        finally:
            self._end(precision)

    def unload(self) -> None:
        """Close the engine once its calls have ended. The next call loads another."""
        with self._lock:
            self.latest = None
        self._close_unwanted()

    @property
    def engines(self) -> list[Engine]:
        return list(self._engines.values())  # without the lock, which a download may hold

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            engines, self._engines = self._engines, {}
        for engine in engines.values():
            if not threading.main_thread().is_alive() and not engine.is_inherited:
                engine.submit(_ignore_abandoned_work())
            engine.close()

    def _begin(self, precision: Precision) -> None:
        with self._lock:
            if self._is_capped and self._n_calls.total() > self._n_calls[precision]:
                raise OptionError(
                    f"max_memory leaves no room for {precision.name} while calls in another "
                    "precision are under way: wait for them, or give them all the same fp16"
                )
            self._n_calls[precision] += 1
            self.latest = precision
        self._close_unwanted()

    def _end(self, precision: Precision) -> None:
        with self._lock:
            self._n_calls[precision] -= 1
        self._close_unwanted()

    def _engine(self, precision: Precision) -> Engine:
        with self._lock:
            if self._is_closed:
                raise ModelError("the model is closed: load it again with load_model")
            if precision not in self._engines:
                self._engines[precision] = self._load(precision)
            return self._engines[precision]

    def _close_unwanted(self) -> None:
        with self._lock:
            idle = [p for p in self._engines if p != self.latest and not self._n_calls[p]]
            engines = [self._engines.pop(precision) for precision in idle]
        for engine in engines:
            engine.close()  # waits for the engine's thread, which may itself want the lock


async def _ignore_abandoned_work() -> None:
    """An exiting program stops its thread pools first, which fails the work it left running."""
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
