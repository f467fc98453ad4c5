"""A loaded model, which any number of threads may use at once."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import torch

from whisper_gpu.api import hardware
from whisper_gpu.api.callbacks import CallersFuture, contained
from whisper_gpu.api.engines import EngineKeeper, Work
from whisper_gpu.api.jobs import PreparedInput, Run
from whisper_gpu.api.live import LiveStream
from whisper_gpu.api.streams import Outcome, SegmentStream, Stream, outcomes
from whisper_gpu.api.turns import in_turn
from whisper_gpu.audio import SAMPLE_RATE, AudioSource, captured, is_column_value, unwrapped
from whisper_gpu.engine import Engine
from whisper_gpu.engine.engine import device_failure, fault_of
from whisper_gpu.engine.warm_up import run_full_batch
from whisper_gpu.errors import Cancelled, ModelError, OptionError
from whisper_gpu.formats.terminal import ProgressBar, segment_line
from whisper_gpu.model.checkpoints import Checkpoint, cannot_translate
from whisper_gpu.model.precision import Precision
from whisper_gpu.options import Options, Task
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription import (
    OnProgress,
    OnSegment,
    detect_language,
    find_speech,
    transcribe_recording,
)
from whisper_gpu.transcription.language import DETECTION_WINDOWS
from whisper_gpu.transcription.live import Inbox, live_options
from whisper_gpu_kernels import Backend

if TYPE_CHECKING:
    from whisper_gpu.alignment.script import ScriptSource
    from whisper_gpu.speakers import Weights

T = TypeVar("T")


class Model:
    """A Whisper model on a device. Make one with `load_model`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        compute_type: hardware.ComputeType,
        batch_size: int | None = None,
        max_memory: int | None = None,
        backend: Backend | None = None,
        open_translator: Callable[[], Checkpoint] | None = None,
        repeatable: bool = False,
        speaker_models: str | os.PathLike[str] | None = None,
        download_root: str | os.PathLike[str] | None = None,
    ) -> None:
        """`open_translator` gives another model, which is loaded when a translation needs it."""

        def keeper(open_checkpoint: Callable[[], Checkpoint]) -> EngineKeeper:
            def load(precision: Precision) -> Engine:
                settings = batch_size, max_memory, backend, repeatable
                return Engine(open_checkpoint(), device, precision, *settings)

            return EngineKeeper(load, is_capped=max_memory is not None)

        self.name = checkpoint.name
        self.device = device
        self.compute_type = compute_type
        self.is_multilingual = checkpoint.tokenizer.is_multilingual
        self.languages = checkpoint.tokenizer.languages  # the codes of those that it knows
        self._keepers = {"transcribe": keeper(lambda: checkpoint)}  # for each task that it can do
        if checkpoint.can_translate:
            self._keepers["translate"] = self._keepers["transcribe"]
        elif open_translator:
            self._keepers["translate"] = keeper(open_translator)
        self.can_translate = "translate" in self._keepers
        self._speaker_places = speaker_models, download_root
        self._speaker_weights: Weights | None = None
        self._loading_speakers = threading.Lock()
        # Also runs when the model is collected and when the program exits.
        self._close = weakref.finalize(self, _close_all, set(self._keepers.values()))
        self.backend = self._engine().backend  # "kernels" or "torch"

    def transcribe(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        verbose: bool | None = None,
        fp16: bool | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Transcript:
        """Transcribe one recording.

        Args:
            audio: A path, a file's bytes, a binary file object, or an array of samples.
            sample_rate: An array's rate in Hz; 16000 by default.
            verbose: True prints segments as they come, and False shows a progress bar.
            fp16: False computes in float32 and True in float16, whatever `compute_type` is. A
                change of precision loads the weights again, in place of those in use.
            on_progress: Called in this thread with the seconds done and the total, if known.
            options: Such as `language`, `beam_size` and `word_timestamps`: see docs/python.md.
        """
        request = self._request(audio, Options.parse(**options), sample_rate)
        bar_wanted = verbose is not None and not verbose
        progress = bar_wanted or on_progress is not None
        run = self._run_one(request, fp16, segments=bool(verbose), progress=progress)
        with ProgressBar(enabled=bar_wanted) as bar:

            def report(done: float, total: float | None) -> None:
                bar.show(done, total)
                if on_progress:
                    on_progress(done, total)

            stream = SegmentStream(run, report)
            for segment in stream:
                bar.print(segment_line(segment))
            return stream.result()

    def stream(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        fp16: bool | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> SegmentStream:
        """Iterate over a recording's segments as they are ready.

        The work starts with the first one asked for. Leaving the loop, or `cancel()` from any
        thread, stops it. `result()` gives the whole transcript.
        """
        request = self._request(audio, Options.parse(**options), sample_rate)
        run = self._run_one(request, fp16, segments=True, progress=on_progress is not None)
        return SegmentStream(run, on_progress)

    def transcribe_many(
        self,
        inputs: Iterable[AudioSource | Mapping[str, Any]],
        *,
        ordered: bool = True,
        sample_rate: int | None = None,
        fp16: bool | None = None,
        on_segment: Callable[[Any, Segment], object] | None = None,
        on_progress: Callable[[Any, float, float | None], object] | None = None,
        **options: Any,
    ) -> Stream[Outcome]:
        """Transcribe many recordings together, yielding an `Outcome` for each.

        Args:
            inputs: Read lazily. Each is audio, or a dict with its own options, such as
                `{"audio": "a.wav", "language": "de"}`. One that fails does not stop the others.
            ordered: False yields outcomes as they finish rather than in input order.
            on_segment: Called in the iterating thread with the input and each of its segments.
            on_progress: Likewise, with the input, its seconds done and its total, if known.
        """
        is_one = isinstance(inputs, str | bytes | os.PathLike | Mapping) or hasattr(inputs, "read")
        if is_one or _is_samples(inputs):
            raise OptionError("transcribe_many takes a list of inputs: use transcribe for one")
        given: Any = {k: tuple(v) if isinstance(v, Iterator) else v for k, v in options.items()}
        shared = Options.parse(**given)
        if shared.known_speakers:  # or an input with options of its own would read them again
            given["known_speakers"] = shared.known_speakers

        def prepare(item: AudioSource | Mapping[str, Any]) -> PreparedInput:
            if not isinstance(item, Mapping) or is_column_value(item):
                return self._request(item, shared, sample_rate)
            own: Any = {"sample_rate": sample_rate, **given, **item}
            if "audio" not in own:
                raise OptionError('a dict among the inputs needs its recording under "audio"')
            audio, rate = own.pop("audio"), own.pop("sample_rate")
            return self._request(audio, Options.parse(**own), rate)

        run = self._run(
            inputs,
            prepare,
            shared.task,
            fp16,
            ordered=ordered,
            segments=on_segment is not None,
            progress=on_progress is not None,
        )
        return Stream(run, outcomes(run, on_segment, on_progress))

    def submit(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        fp16: bool | None = None,
        on_segment: OnSegment | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Future[Transcript]:
        """Start transcribing one recording, and return at once. Cancelling the future stops it.

        The callbacks run on the model's own thread, which serves every caller: they must not block.
        Whatever one of them raises ends this call alone, and is the future's exception.
        """
        request = self._request(audio, Options.parse(**options), sample_rate)
        work = partial(
            transcribe_recording,
            audio=request.audio,
            options=request.options,
            sample_rate=request.sample_rate,
            on_segment=contained(on_segment),
            on_progress=contained(on_progress),
            speaker_weights=request.speaker_weights,
        )
        waiting = in_turn(work, request)
        future = CallersFuture(self._submit(self._precision(fp16), request.options, waiting))
        future.add_done_callback(lambda _: self)  # keeps a temporary model alive
        return future

    def align(
        self,
        audio: AudioSource,
        text: "ScriptSource",
        *,
        sample_rate: int | None = None,
        fp16: bool | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Transcript:
        """Time the words of a text that is spoken in a recording: see docs/alignment.md.

        Args:
            text: The text, a `Transcript`, or the path of plain text, JSON or subtitles.
            options: Those of `transcribe`, such as `language`.
        """
        from whisper_gpu.alignment.options import alignment_options  # few programs need these
        from whisper_gpu.alignment.recording import align_recording
        from whisper_gpu.alignment.script import open_script

        script = open_script(text)
        request = self._request(audio, alignment_options(script, **options), sample_rate)
        align = partial(align_recording, script=script)
        run = self._run_one(request, fp16, procedure=align, progress=on_progress is not None)
        return SegmentStream(run, on_progress).result()

    def live(
        self,
        *,
        sample_rate: int = SAMPLE_RATE,
        channels: int = 1,
        interval: float = 0.25,
        fp16: bool | None = None,
        **options: Any,
    ) -> LiveStream:
        """Start transcribing audio that is still being spoken: see docs/live.md.

        Args:
            sample_rate: Of the audio that will be fed, in Hz.
            channels: Of that audio. They are mixed.
            interval: Seconds between updates, while the machine keeps up.
            options: Those of `transcribe`.
        """
        checked, inbox = live_options(**options), Inbox(sample_rate, channels)
        submit = partial(self._submit, self._precision(fp16), checked)
        return LiveStream(submit, checked, inbox, interval, self._check_open)

    def detect_language(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        **options: Any,
    ) -> dict[str, float]:
        """The probability of each language code, the likeliest first."""
        detection = self.submit_detection(audio, sample_rate=sample_rate, **options)
        return _wait_for(detection, "detection")

    def submit_detection(
        self, audio: AudioSource, *, sample_rate: int | None = None, **options: Any
    ) -> Future[dict[str, float]]:
        """Start `detect_language`, and return at once. Cancelling the future stops it."""
        audio, sample_rate = unwrapped(audio, sample_rate)
        checked, audio = Options.parse(**options), captured(audio)

        async def work(engine: Engine) -> dict[str, float]:
            probabilities = await detect_language(engine, audio, checked, sample_rate=sample_rate)
            return dict(sorted(probabilities.items(), key=lambda item: -item[1]))

        request = PreparedInput(audio, checked, sample_rate)
        return self._submit_as_last(in_turn(work, request, DETECTION_WINDOWS))

    def find_speech(
        self, audio: AudioSource, *, sample_rate: int | None = None, **options: Any
    ) -> list[tuple[float, float]]:
        """The start and end, in seconds, of each stretch that these options would transcribe."""
        audio, sample_rate = unwrapped(audio, sample_rate)
        checked, audio = Options.parse(**options), captured(audio)
        work = partial(find_speech, audio=audio, options=checked, sample_rate=sample_rate)
        return _wait_for(self._submit_as_last(work), "the search for speech")

    def prepare(self, task: Task = "transcribe", *, diarize: bool = False) -> None:
        """Load now whatever the first call with these options would wait for."""
        self._engine(Options.parse(task=task).task)
        if diarize:
            self._load_speaker_weights()

    def warm_up(self) -> None:
        """Run a full batch, so that a GPU's memory is taken now and not bit by bit under load."""
        _wait_for(self._submit_as_last(run_full_batch), "its warm-up")

    def unload(self) -> None:
        """Return the device's memory once the work in progress ends. The next call loads again."""
        for keeper in self._keepers.values():
            keeper.unload()

    def check(self) -> None:
        """Raise `DeviceError` if the device has failed or hangs, which only a new process mends."""
        engines = {engine for keeper in self._keepers.values() for engine in keeper.engines}
        for engine in engines:
            with suppress(ModelError):  # it has just been closed
                engine.check()
        if not engines and (fault := fault_of(self.device)):
            raise device_failure(self.device, fault) from fault

    def close(self) -> None:
        """Cancel any work in progress, return the device's memory and end the model's thread."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<whisper_gpu.Model {self.name!r} on {self.device} in {self.compute_type}>"

    def _request(
        self, audio: AudioSource, options: Options, sample_rate: int | None
    ) -> PreparedInput:
        self._keeper(options.task)  # a refusal should not have to wait for a pipe
        weights = self._load_speaker_weights() if options.diarize else None
        audio, sample_rate = unwrapped(audio, sample_rate)
        return PreparedInput(captured(audio), options, sample_rate, weights)

    def _load_speaker_weights(self) -> "Weights":
        """In the caller's thread, since the first time may take a download."""
        from whisper_gpu.speakers import load_weights

        with self._loading_speakers:
            self._speaker_weights = self._speaker_weights or load_weights(*self._speaker_places)
            return self._speaker_weights

    def _run_one(self, request: PreparedInput, fp16: bool | None, **how: Any) -> Run:
        return self._run([request], lambda _: request, request.options.task, fp16, **how)

    def _run(
        self,
        sources: Iterable[Any],
        prepare: Callable[[Any], PreparedInput],
        task: str,
        fp16: bool | None,
        **how: Any,
    ) -> Run:
        precision = self._precision(fp16)
        capacity = self._keeper(task).load(precision).capacity
        submit = partial(self._submit, precision)  # it holds `self`, so a temporary model lives on
        return Run(submit, capacity, sources, prepare, **how)

    def _submit(self, precision: Precision, options: Options, work: Work[T]) -> Future[T]:
        return self._keeper(options.task).submit(precision, work)

    def _submit_as_last(self, work: Work[T]) -> Future[T]:
        """Do work that has no `fp16` in the precision last used, which spares loading again."""
        keeper = self._keeper("transcribe")
        future = CallersFuture(keeper.submit(keeper.latest or self._precision(None), work))
        future.add_done_callback(lambda _: self)  # keeps a temporary model alive
        return future

    def _check_open(self) -> None:
        if not self._close.alive:
            raise ModelError(f"the model {self.name} is closed: load it again with load_model")

    def _keeper(self, task: str) -> EngineKeeper:
        self._check_open()
        if task not in self._keepers:
            raise cannot_translate(self.name)
        return self._keepers[task]

    def _engine(self, task: str = "transcribe") -> Engine:
        return self._keeper(task).load(self._precision(None))

    def _precision(self, fp16: bool | None) -> Precision:
        own = Precision.of(self.compute_type, self.device)
        asked = hardware.compute_type_for(fp16, self.device)
        # An int8 model stays one if it already computes in the type that is asked for.
        if asked is None or own.dtype == getattr(torch, asked):
            return own
        return Precision.of(asked, self.device)


def _wait_for(future: Future[T], name: str) -> T:
    try:
        return future.result()
    except CancelledError:
        raise Cancelled(f"the model was closed before {name} finished") from None
    finally:
        future.cancel()  # matters after Ctrl-C


def _is_samples(inputs: object) -> bool:
    if isinstance(inputs, np.ndarray):
        return inputs.ndim == 1 and inputs.dtype.kind in "fiu"  # an array of paths is a list
    return isinstance(inputs, torch.Tensor) and inputs.ndim == 1


def _close_all(keepers: Iterable[EngineKeeper]) -> None:
    for keeper in keepers:
        keeper.close()
