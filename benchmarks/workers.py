"""Run each job in its own process, so that a crash or a hang loses nothing else."""

import contextlib
import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from benchmarks.settings import Row

_READY, _GO, _DONE = "ready", "go", "done"


@dataclass(frozen=True)
class Job:
    section: str
    system: str
    # Does the imports and conversions when called, and the timing only when iterated.
    prepare: Callable[[], Iterator[Row]]
    compute_type: str | None = None


def run_jobs(jobs: Sequence[Job], timeout: float, deadline: float) -> Iterator[Row]:
    """All jobs prepare at once, then run one at a time on a quiet machine.

    Preparing may take `timeout` seconds, and so may each job. `deadline` is on the monotonic clock.
    """
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(_Worker(job))) for job in jobs]
        prepared_by = min(time.monotonic() + timeout, deadline)
        for worker in workers:
            yield from worker.rows_until(_READY, prepared_by)
        for worker in workers:
            yield from worker.run(min(time.monotonic() + timeout, deadline))


def describe(error: Exception) -> str:
    """One line for the report. The traceback goes to stderr."""
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]


class _Worker:
    def __init__(self, job: Job) -> None:
        self._label = {"section": job.section, "system": job.system}
        if job.compute_type:
            self._label["compute_type"] = job.compute_type
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(job, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def run(self, deadline: float) -> Iterator[Row]:
        if self._pipe.closed:
            return
        with contextlib.suppress(OSError):  # a dead worker is reported by the read
            self._pipe.send(_GO)
        yield from self.rows_until(_DONE, deadline)
        self.close()

    def rows_until(self, signal: str, deadline: float) -> Iterator[Row]:
        try:
            while self._pipe.poll(max(deadline - time.monotonic(), 0)):
                message = self._pipe.recv()
                if message == _DONE:
                    self.close()
                if message in (signal, _DONE):
                    return
                yield self._label | message
            error = "it ran out of time"
        except (EOFError, OSError):
            self._process.join(5)
            error = f"its process ended with status {self._process.exitcode}"
        self.close()
        yield self._label | {"error": error}

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()


def _work(job: Job, pipe: Connection) -> None:
    try:
        rows = job.prepare()
        pipe.send(_READY)
        pipe.recv()
        for row in rows:
            pipe.send(row)
    except Exception as error:
        pipe.send({"error": describe(error)})
    pipe.send(_DONE)
