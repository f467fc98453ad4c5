"""Whisper speech recognition on Triton kernels.

>>> import whisper_gpu
>>> whisper_gpu.transcribe("talk.mp3", model="turbo").save("talk.txt")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING

from whisper_gpu.errors import (
    AlignmentError,
    AudioError,
    Cancelled,
    DeviceError,
    ModelError,
    OptionError,
    TranscriptError,
    WhisperError,
)
from whisper_gpu.results import Overlap, Passage, Segment, Turn, Word
from whisper_gpu.transcript import Transcript

__version__ = "0.1.0"

__all__ = [
    "AlignmentError",
    "AudioError",
    "Cancelled",
    "DeviceError",
    "LiveStream",
    "LiveUpdate",
    "Model",
    "ModelError",
    "OptionError",
    "Outcome",
    "Overlap",
    "Passage",
    "Segment",
    "Transcript",
    "TranscriptError",
    "Turn",
    "WhisperError",
    "Word",
    "available_models",
    "load_audio",
    "load_model",
    "log_mel_spectrogram",
    "transcribe",
]

# These bring in torch, which takes seconds, so they are imported on first use.
_LAZY = {
    "LiveStream": "whisper_gpu.api",
    "LiveUpdate": "whisper_gpu.api",
    "Model": "whisper_gpu.api",
    "Outcome": "whisper_gpu.api",
    "load_model": "whisper_gpu.api",
    "transcribe": "whisper_gpu.api",
    "available_models": "whisper_gpu.model.checkpoints",
    "load_audio": "whisper_gpu.audio",
    "log_mel_spectrogram": "whisper_gpu.audio",
}

if TYPE_CHECKING:
    from whisper_gpu.api import LiveStream, LiveUpdate, Model, Outcome, load_model, transcribe
    from whisper_gpu.audio import load_audio, log_mel_spectrogram
    from whisper_gpu.model.checkpoints import available_models
else:

    def __getattr__(name: str) -> object:
        if name == "utils":  # openai-whisper's programs use it without importing it
            return import_module("whisper_gpu.utils")
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
