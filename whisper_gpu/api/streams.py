"""The iterators that `Model.stream` and `Model.transcribe_many` return."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from whisper_gpu.api.jobs import Progress, Run
from whisper_gpu.errors import Cancelled
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    """What became of one input of `transcribe_many`: a result or an error, never both."""

    source: Any
    result: Transcript | None = None
    error: BaseException | None = None


class Stream(Generic[T]):
    """An iterator whose work stops when a `for` or `with` over it is left, or it is dropped."""

    def __init__(self, run: Run, items: Iterator[T]) -> None:
        self._run, self._items = run, items
        self._was_cut_short = False

    def __next__(self) -> T:
        if self._was_cut_short:
            raise Cancelled("the transcription was cancelled")
        try:
            return next(self._items)
        except Cancelled:
            self._was_cut_short = True
            raise

    def __iter__(self) -> Iterator[T]:
        # A generator rather than `self`, because `break` finalises it while the stream lives on.
        try:
            while (item := next(self, None)) is not None:
                yield item
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Stop the work, from any thread. Asking for more then raises `Cancelled`."""
        self._run.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


class SegmentStream(Stream[Segment]):
    """One recording's segments, in order, as they are ready."""

    def __init__(self, run: Run, on_progress: Callable[[float, float | None], object] | None):
        self._ending: list[Future[Transcript]] = []
        super().__init__(run, _segments(run, on_progress, self._ending.append))

    def result(self) -> Transcript:
        """Wait for the whole transcript, which includes the segments already taken."""
        for _ in self:
            pass
        if not self._ending:
            raise Cancelled("the transcription was cancelled")
        return self._ending[0].result()


def _segments(
    run: Run,
    on_progress: Callable[[float, float | None], object] | None,
    on_end: Callable[[Future[Transcript]], None],
) -> Generator[Segment, None, None]:
    with closing(run.events()) as events:
        for _, event in events:
            if isinstance(event, Segment):
                yield event
            elif isinstance(event, Future):
                on_end(event)
                event.result()  # raises what the transcription raised
            elif on_progress:
                on_progress(*event)


def outcomes(
    run: Run,
    on_segment: Callable[[Any, Segment], object] | None,
    on_progress: Callable[[Any, float, float | None], object] | None,
) -> Generator[Outcome, None, None]:
    with closing(run.events()) as events:
        for source, event in events:
            if isinstance(event, Future):
                error = event.exception()
                yield Outcome(source, None if error else event.result(), error)
            elif isinstance(event, Segment) and on_segment:
                on_segment(source, event)
            elif isinstance(event, Progress) and on_progress:
                on_progress(source, *event)
