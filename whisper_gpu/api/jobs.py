"""Feeds recordings to an engine, and carries what happens to them back to the caller's thread.

The engine's thread only ever appends to a queue. The caller's iterable and callbacks run in the
caller's thread, so nothing that they do can stall the work of other callers.
"""

from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from whisper_gpu.api.engines import Work
from whisper_gpu.audio import N_SAMPLES, AudioSource, EncodedFile, VersionedPath
from whisper_gpu.errors import Cancelled, ModelError
from whisper_gpu.options import Options
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription import transcribe_recording

if TYPE_CHECKING:
    from whisper_gpu.speakers import Weights

_MAX_RUNNING = 192  # each holds its audio, and some of the 1024 files that may often be open
BYTES_A_WINDOW = 500_000  # 30 s at 128 kb/s
_SAMPLE_BYTES_A_WINDOW = 4 * N_SAMPLES
_BACKLOG = 4  # finished jobs may pile up behind a slow one to this many times the running ones


class PreparedInput(NamedTuple):
    audio: AudioSource  # as `captured` gives it
    options: Options
    sample_rate: int | None
    speaker_weights: "Weights | None" = None


class Progress(NamedTuple):
    done: float  # seconds of audio
    total: float | None


@dataclass(eq=False)
class InputJob:
    source: Any  # the item as the caller gave it
    weight: int = 0  # its share of the budget, while it runs
    future: Future[Transcript] | None = None  # None again once it has finished
    held: list["Event"] = field(default_factory=list)  # events that wait for the job's turn


Event = Segment | Progress | Future[Transcript]  # a finished future is a job's last event
Procedure = Callable[..., Coroutine[Any, Any, Transcript]]


class Run:
    """One call's recordings on their way through an engine."""

    def __init__(
        self,
        submit: Callable[[Options, Work[Transcript]], Future[Transcript]],
        capacity: int,
        sources: Iterable[Any],
        prepare: Callable[[Any], PreparedInput],
        *,
        procedure: Procedure | None = None,
        ordered: bool = True,
        segments: bool = False,
        progress: bool = False,
    ) -> None:
        """`capacity` is the number of windows that the engine holds.

        `procedure` takes the place of `transcribe_recording`, and has its arguments.
        `segments` and `progress` say which events are wanted, since each costs a thread switch.
        """
        self._submit_work, self._prepare = submit, prepare
        self._procedure = procedure or transcribe_recording
        self._sources: Iterator[Any] | None = iter(sources)  # None once it has ended
        self._sources_error: Exception | None = None
        self._ordered, self._wants_segments, self._wants_progress = ordered, segments, progress
        self._inbox: SimpleQueue[tuple[InputJob, Event] | None] = SimpleQueue()
        self._jobs: dict[InputJob, None] = {}  # those not yet handed over, in input order
        # Twice what the engine holds, so that one lot is decoded while the other is on the GPU.
        self._budget = min(2 * capacity, _MAX_RUNNING)
        self._load = 0
        self._cancelled = False

    def events(self) -> Generator[tuple[Any, Event], None, None]:
        """Pairs of a source and an event. If ordered, only progress overtakes earlier sources."""
        try:
            while self._sources is not None or self._jobs:
                self._check_cancelled()
                # News comes first, since the caller's iterable may block.
                if self._inbox.empty() and self._sources is not None and self._has_room():
                    self._start_next(self._sources)
                elif message := self._inbox.get():
                    for released in self._release(*message):
                        self._check_cancelled()
                        yield released
            if self._sources_error:
                raise self._sources_error
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Stop all the work and wake the consumer. Any thread may call this."""
        self._cancelled = True
        self._inbox.put(None)
        for job in list(self._jobs):
            if future := job.future:
                future.cancel()

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise Cancelled("the transcription was cancelled")

    def _has_room(self) -> bool:
        return self._load < self._budget and len(self._jobs) < _BACKLOG * self._budget

    def _start_next(self, sources: Iterator[Any]) -> None:
        try:
            job = InputJob(next(sources))
        except Exception as error:  # raised after the results of the sources before it
            self._sources = None
            self._sources_error = None if isinstance(error, StopIteration) else error
            return
        self._jobs[job] = None
        try:
            job.future = self._submit(job, self._prepare(job.source))
        except ModelError:
            raise
        except Exception as error:  # whatever is wrong with one input must not end the others
            job.future = Future()
            job.future.set_exception(error)
        inbox = self._inbox
        job.future.add_done_callback(lambda future: inbox.put((job, future)))

    def _submit(self, job: InputJob, request: PreparedInput) -> Future[Transcript]:
        post = self._inbox.put

        def on_segment(segment: Segment) -> None:
            post((job, segment))

        def on_progress(done: float, total: float | None) -> None:
            post((job, Progress(done, total)))

        job.weight = min(_guess_windows(request.audio), self._budget // 2)
        self._load += job.weight
        return self._submit_work(
            request.options,
            lambda engine: self._procedure(
                engine,
                request.audio,
                request.options,
                sample_rate=request.sample_rate,
                on_segment=on_segment if self._wants_segments else None,
                on_progress=on_progress if self._wants_progress else None,
                speaker_weights=request.speaker_weights,
            ),
        )

    def _release(self, job: InputJob, event: Event) -> Iterator[tuple[Any, Event]]:
        """Take note of an event, and give those that the caller may now see."""
        if isinstance(event, Progress):
            yield job.source, event
            return
        if isinstance(event, Future):
            if event.cancelled():
                self._check_cancelled()
                raise Cancelled("the model was closed before the transcription finished")
            job.future = None  # its callback holds the job, and a cycle would keep the audio
            self._load -= job.weight
        job.held.append(event)
        while self._jobs:
            turn = next(iter(self._jobs)) if self._ordered else job
            held, turn.held = turn.held, []
            yield from ((turn.source, item) for item in held)
            if turn.future is None:
                del self._jobs[turn]
            if turn.future or not self._ordered:
                break


def _guess_windows(audio: AudioSource) -> int:
    """A rough length, so that many clips run at once but only a few long recordings."""
    is_samples = hasattr(audio, "nbytes")
    return 1 + size_of(audio) // (_SAMPLE_BYTES_A_WINDOW if is_samples else BYTES_A_WINDOW)


def size_of(audio: AudioSource) -> int:
    """The bytes of a source, as `captured` gives it."""
    if isinstance(audio, VersionedPath):
        return audio.version.size
    if isinstance(audio, EncodedFile):
        return audio.size
    return len(audio) if isinstance(audio, bytes) else getattr(audio, "nbytes", 0)
