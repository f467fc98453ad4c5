"""A loaded model, which any number of threads may use at once."""

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar, Unpack

import numpy as np
import torch

from whisper_gpu.api import hardware
from whisper_gpu.api.jobs import Request, Run
from whisper_gpu.api.live import LiveStream
from whisper_gpu.api.streams import Outcome, SegmentStream, Stream, outcomes
from whisper_gpu.audio import SAMPLE_RATE, AudioSource, captured
from whisper_gpu.engine import Engine
from whisper_gpu.engine.warm_up import run_full_batch
from whisper_gpu.errors import Cancelled, ModelError, OptionError
from whisper_gpu.formats.terminal import ProgressBar, segment_line
from whisper_gpu.model.checkpoints import Checkpoint
from whisper_gpu.model.precision import Precision
from whisper_gpu.options import OptionArguments, Options
from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription import detect_language, transcribe_recording
from whisper_gpu.transcription.draft import OnProgress, OnSegment
from whisper_gpu.transcription.live import Inbox, live_options

T = TypeVar("T")

_TURBO_LAYERS = (32, 4)  # of the encoder and the decoder


class Model:
    """A Whisper model on a device. Make one with `load_model`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: torch.device,
        compute_type: hardware.ComputeType,
        batch_size: int | None = None,
        max_memory: int | None = None,
        backend: hardware.Backend | None = None,
    ) -> None:
        self.name = checkpoint.name
        self.device = device
        self.compute_type = compute_type
        self.is_multilingual = checkpoint.tokenizer.is_multilingual
        self._checkpoint, self._batch_size, self._max_memory = checkpoint, batch_size, max_memory
        self._backend = backend
        self._engines: dict[hardware.ComputeType, Engine] = {}
        self._lock = threading.Lock()
        self._has_warned = False
        # Also runs when the model is collected and when the program exits.
        self._close = weakref.finalize(self, _close_engines, self._engines)
        self._engine()

    def transcribe(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        verbose: bool | None = None,
        fp16: bool | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[OptionArguments],
    ) -> Transcript:
        """Transcribe one recording.

        Args:
            audio: A path, a file's bytes, a binary file object, or an array of samples.
            sample_rate: An array's rate in Hz; 16000 by default.
            verbose: True prints segments as they come, and False shows a progress bar.
            fp16: False computes in float32 and True in float16, whatever `compute_type` is.
            on_progress: Called in this thread with the seconds done and the total, if known.
            options: Such as `language`, `beam_size` and `word_timestamps`: see docs/python.md.
        """
        request = Request(audio, Options.parse(**options), sample_rate)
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
        **options: Unpack[OptionArguments],
    ) -> SegmentStream:
        """Iterate over a recording's segments as they are ready.

        The work starts with the first one asked for. Leaving the loop, or `cancel()` from any
        thread, stops it. `result()` gives the whole transcript.
        """
        request = Request(audio, Options.parse(**options), sample_rate)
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
        **options: Unpack[OptionArguments],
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

        def prepare(item: AudioSource | Mapping[str, Any]) -> Request:
            if not isinstance(item, Mapping):
                return Request(item, shared, sample_rate)
            own: Any = {"sample_rate": sample_rate, **given, **item}
            if "audio" not in own:
                raise OptionError('a dict among the inputs needs its recording under "audio"')
            audio, rate = own.pop("audio"), own.pop("sample_rate")
            return Request(audio, Options.parse(**own), rate)

        run = self._run(
            inputs,
            prepare,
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
        **options: Unpack[OptionArguments],
    ) -> Future[Transcript]:
        """Start transcribing one recording, and return at once. Cancelling the future stops it.

        The callbacks run on the model's own thread, which serves every caller: they must not block.
        """
        checked, engine = Options.parse(**options), self._engine(fp16)
        self._warn_if_untrained(checked.task)
        work = transcribe_recording(
            engine,
            captured(audio),
            checked,
            sample_rate=sample_rate,
            on_segment=on_segment,
            on_progress=on_progress,
        )
        future = engine.submit(work)
        future.add_done_callback(lambda _: self)  # keeps a temporary model alive
        return future

    def live(
        self,
        *,
        sample_rate: int = SAMPLE_RATE,
        channels: int = 1,
        interval: float = 0.25,
        fp16: bool | None = None,
        **options: Unpack[OptionArguments],
    ) -> LiveStream:
        """Start transcribing audio that is still being spoken: see docs/live.md.

        Args:
            sample_rate: Of the audio that will be fed, in Hz.
            channels: Of that audio. They are mixed.
            interval: Seconds between updates, while the machine keeps up.
            options: Those of `transcribe`.
        """
        checked, inbox = live_options(**options), Inbox(sample_rate, channels)
        self._warn_if_untrained(checked.task)
        return LiveStream(self._engine(fp16), checked, inbox, interval, self._check_open)

    def detect_language(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        **options: Unpack[OptionArguments],
    ) -> dict[str, float]:
        """The probability of each language code, the likeliest first."""
        checked, engine = Options.parse(**options), self._engine()
        audio = captured(audio)
        future = engine.submit(detect_language(engine, audio, checked, sample_rate=sample_rate))
        return dict(sorted(_wait_for(future, "detection").items(), key=lambda item: -item[1]))

    def warm_up(self) -> None:
        """Run a full batch, so that a GPU's memory is taken now and not bit by bit under load."""
        engine = self._engine()
        _wait_for(engine.submit(run_full_batch(engine)), "its warm-up")

    def close(self) -> None:
        """Cancel any work in progress, return the device's memory and end the model's thread."""
        with self._lock:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<whisper_gpu.Model {self.name!r} on {self.device} in {self.compute_type}>"

    def _run_one(self, request: Request, fp16: bool | None, **wanted: bool) -> Run:
        return self._run([request.audio], lambda _: request, fp16, **wanted)

    def _run(
        self,
        sources: Iterable[Any],
        prepare: Callable[[Any], Request],
        fp16: bool | None,
        **wanted: bool,
    ) -> Run:
        def prepare_while_open(source: Any) -> Request:
            self._check_open()  # holding `self` here also keeps a temporary model alive
            request = prepare(source)
            self._warn_if_untrained(request.options.task)
            return request

        return Run(self._engine(fp16), sources, prepare_while_open, **wanted)

    def _warn_if_untrained(self, task: str) -> None:
        config = self._checkpoint.config
        is_turbo = (config.n_audio_layer, config.n_text_layer) == _TURBO_LAYERS
        if task == "translate" and is_turbo and not self._has_warned:
            self._has_warned = True
            message = "%s has turbo's shape, and turbo was not trained to translate: use large-v3"
            logging.getLogger("whisper_gpu").warning(message, self.name)

    def _check_open(self) -> None:
        if not self._close.alive:
            raise ModelError(f"the model {self.name} is closed: load it again with load_model")

    def _engine(self, fp16: bool | None = None) -> Engine:
        """The engine for a precision. Any but the model's own is loaded when first needed."""
        compute_type = hardware.compute_type_for(fp16, self.device) or self.compute_type
        precision = Precision.of(compute_type, self.device)
        if precision.dtype == Precision.of(self.compute_type, self.device).dtype:
            compute_type = self.compute_type  # as when an int8 model on a CPU is given fp16=False
        with self._lock:
            self._check_open()
            if compute_type not in self._engines:
                if self._engines and self._max_memory is not None:
                    raise OptionError(
                        f"fp16={fp16} needs a second copy of the model, outside max_memory: "
                        f"give compute_type={compute_type!r} to load_model instead"
                    )
                self._engines[compute_type] = Engine(
                    self._checkpoint,
                    self.device,
                    precision,
                    self._batch_size,
                    self._max_memory,
                    self._backend,
                )
            return self._engines[compute_type]


def _wait_for(future: Future[T], work: str) -> T:
    try:
        return future.result()
    except CancelledError:
        raise Cancelled(f"the model was closed before {work} finished") from None
    finally:
        future.cancel()  # matters after Ctrl-C


def _is_samples(inputs: object) -> bool:
    if isinstance(inputs, np.ndarray):
        return inputs.ndim == 1 and inputs.dtype.kind in "fiu"  # an array of paths is a list
    return isinstance(inputs, torch.Tensor) and inputs.ndim == 1


def _close_engines(engines: dict[hardware.ComputeType, Engine]) -> None:
    while engines:
        _, engine = engines.popitem()
        if not threading.main_thread().is_alive() and not engine.is_inherited:
            engine.submit(_ignore_abandoned_work())
        engine.close()


async def _ignore_abandoned_work() -> None:
    """An exiting program stops its thread pools first, which fails the work it left running."""
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
