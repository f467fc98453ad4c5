"""`WhisperModel` and `BatchedInferencePipeline`, and what they return."""

import dataclasses
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch

import whisper_gpu
from whisper_gpu.audio import SAMPLE_RATE, AudioSource
from whisper_gpu.errors import NoSpeechError, OptionError
from whisper_gpu.faster_whisper.arguments import (
    TranscriptionOptions,
    clips_of,
    our_options,
    read_arguments,
    warn_of_ignored,
)
from whisper_gpu.faster_whisper.pieces import Span, restored, samples_of, whole_clip
from whisper_gpu.faster_whisper.utils import checked_name
from whisper_gpu.faster_whisper.vad import VadOptions
from whisper_gpu.formats.terminal import ProgressBar
from whisper_gpu.options import Options

_OUR_SETTINGS = ("batch_size", "max_memory", "backend")  # of `load_model`
_COMPUTE_TYPES = {"default": None, "auto": None} | dict.fromkeys(
    ("int8_float32", "int8_float16", "int8_bfloat16"), "int8"
)

Detection = tuple[str, float, list[tuple[str, float]]]


@dataclass
class Word:
    start: float
    end: float
    word: str
    probability: float

    _asdict = dataclasses.asdict


@dataclass
class Segment:
    id: int  # from 1
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] | None
    temperature: float | None

    _asdict = dataclasses.asdict


@dataclass
class TranscriptionInfo:
    language: str
    language_probability: float
    duration: float
    duration_after_vad: float
    all_language_probs: list[tuple[str, float]] | None
    transcription_options: TranscriptionOptions
    vad_options: VadOptions | None


class WhisperModel:
    """Any number of threads may use it at once, whatever `num_workers` is."""

    def __init__(
        self,
        model_size_or_path: str | os.PathLike[str],
        device: str = "auto",
        device_index: int | list[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,
        download_root: str | None = None,
        local_files_only: bool = False,
        files: dict[str, Any] | None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        if files:
            raise OptionError("files hold a CTranslate2 model, which is not read: give its name")
        name = checked_name(
            model_size_or_path, download_root, local_files_only, revision, use_auth_token
        )
        settings = {key: model_kwargs.pop(key) for key in _OUR_SETTINGS if key in model_kwargs}
        for key in model_kwargs:
            warn_of_ignored(key, "it is a setting of CTranslate2's")
        if cpu_threads:
            torch.set_num_threads(cpu_threads)
        settings["compute_type"] = _COMPUTE_TYPES.get(compute_type, compute_type)
        self.logger = logging.getLogger("faster_whisper")
        self.model = whisper_gpu.load_model(
            name, _device(device, device_index), download_root, **settings
        )

    @property
    def supported_languages(self) -> list[str]:
        return list(self.model.languages)

    def transcribe(
        self,
        audio: AudioSource,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        **arguments: Any,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """The segments are decoded as they are asked for. See `TranscriptionOptions`."""
        return self._transcribe(audio, language, task, log_progress, arguments, is_batched=False)

    def detect_language(
        self, audio: AudioSource | None = None, features: None = None, **arguments: Any
    ) -> Detection:
        """The likeliest language, its probability, and those of all. It may take `vad_filter`."""
        if audio is None or features is not None:
            raise OptionError("detect_language takes the audio itself, and not its features")
        options = our_options(read_arguments(arguments, is_batched=False), is_batched=False)
        return self._detect(audio, options)

    def _transcribe(
        self,
        audio: AudioSource,
        language: str | None,
        task: str,
        log_progress: bool,
        arguments: dict[str, Any],
        *,
        is_batched: bool,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        theirs = read_arguments(arguments, is_batched=is_batched)
        if not self.model.is_multilingual:
            if language not in (None, "en") or theirs.multilingual:
                warn_of_ignored("language and multilingual", "the model knows only English")
            language, theirs.multilingual = "en", False
        options = our_options(theirs, is_batched=is_batched)

        # 1. `info` is whole before any text is decoded, so the audio is read and heard first.
        samples = whisper_gpu.load_audio(audio)
        duration = spoken = len(samples) / SAMPLE_RATE
        clips = clips_of(theirs, duration) if is_batched else None
        speech = self.model.find_speech(samples, **options) if theirs.vad_filter else clips
        if speech is not None:
            spoken = sum(end - start for start, end in speech)
        probability, probabilities = 1.0, None
        if (code := Options.parse(language=language).language) is None:
            code, probability, probabilities = self._detect(samples, options)
            language = code
        self.logger.info("%.1f s of audio, of which %.1f s are decoded", duration, spoken)
        vad: Any = theirs.vad_parameters if theirs.vad_filter else None
        info = TranscriptionInfo(code, probability, duration, spoken, probabilities, theirs, vad)

        # 2. Bad options are refused now, and the work starts with the first segment asked for.
        options |= {"task": task, "language": None if theirs.multilingual else language}
        bar = ProgressBar(enabled=log_progress)
        if clips:
            ours = self._decode_apart(samples, clips, options, bar)
        elif speech is not None and options["mode"] == "sequential":
            unfiltered = options | {"vad_filter": False, "vad_parameters": {}}
            ours = restored(self._decode(samples_of(samples, speech), unfiltered, bar), speech)
        else:
            ours = self._decode(samples, options, bar)

        def segments() -> Iterator[Segment]:
            with bar:
                yield from map(_their_segment, ours, count(1))

        return segments(), info

    def _decode(
        self, samples: np.ndarray, options: dict[str, Any], bar: ProgressBar
    ) -> Iterator[whisper_gpu.Segment]:
        stream = self.model.stream(samples, on_progress=bar.show, **options)

        def segments() -> Iterator[whisper_gpu.Segment]:
            yield from stream
            self._log_warnings(stream.result())

        return segments()

    def _decode_apart(
        self, samples: np.ndarray, clips: list[Span], options: dict[str, Any], bar: ProgressBar
    ) -> Iterator[whisper_gpu.Segment]:
        inputs = (samples_of(samples, [clip]) for clip in clips)
        whole: dict[str, Any] = options | {"clip_timestamps": None}
        outcomes = self.model.transcribe_many(inputs, **whole)

        def segments() -> Iterator[whisper_gpu.Segment]:
            for number, (outcome, clip) in enumerate(zip(outcomes, clips, strict=True), 1):
                if outcome.error:
                    raise outcome.error
                assert outcome.result is not None
                self._log_warnings(outcome.result)
                bar.show(number, len(clips), f"{number} clips")
                timed = list(restored(outcome.result.segments, [clip]))
                if options["without_timestamps"]:
                    timed = [whole_clip(timed, clip, has_words=options["word_timestamps"])]
                yield from timed

        return segments()

    def _log_warnings(self, transcript: whisper_gpu.Transcript) -> None:
        for warning in transcript.warnings:
            self.logger.warning("%s", warning)

    def _detect(self, audio: AudioSource, options: dict[str, Any]) -> Detection:
        try:
            ranked = list(self.model.detect_language(audio, **options).items())
        except NoSpeechError:  # faster-whisper always names a language
            ranked = [("en", 0.0)]
        self.logger.info("the language is %s, with a probability of %.2f", *ranked[0])
        return *ranked[0], ranked


class BatchedInferencePipeline:
    """Cuts a recording at its pauses, and decodes all the windows together."""

    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(
        self,
        audio: AudioSource,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        *,
        batch_size: int | None = None,
        **arguments: Any,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        if batch_size is not None:
            instead = "a batch is as large as fits, unless you give batch_size to WhisperModel"
            warn_of_ignored("transcribe's batch_size", instead)
        transcribe = self.model._transcribe
        return transcribe(audio, language, task, log_progress, arguments, is_batched=True)


def _device(device: str, device_index: int | list[int]) -> str | None:
    index, *others = device_index if isinstance(device_index, list | tuple) else [device_index]
    if others:
        raise OptionError("a model runs on one GPU: make a WhisperModel for each device_index")
    if device == "cuda" or (device == "auto" and index):
        return f"cuda:{index}"
    return None if device == "auto" else device


def _their_segment(segment: whisper_gpu.Segment, number: int) -> Segment:
    values = {each.name: getattr(segment, each.name) for each in dataclasses.fields(Segment)}
    if segment.words is not None:
        values["words"] = [Word(w.start, w.end, w.word, w.probability) for w in segment.words]
    values["id"] = number
    return Segment(**values)
