"""From whatever was recorded to 16 kHz mono samples, and from those to the model's input."""

from importlib import import_module
from typing import TYPE_CHECKING

from whisper_gpu.audio.columns import is_column_value, unwrapped
from whisper_gpu.audio.constants import (
    FRAMES_PER_SECOND,
    HOP_LENGTH,
    N_FRAMES,
    N_SAMPLES,
    SAMPLE_RATE,
)
from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.head_start import HeadStart, open_stream
from whisper_gpu.audio.mixer import ALL_CHANNELS
from whisper_gpu.audio.sources import AudioSource, captured
from whisper_gpu.audio.stream import AudioStream, load_audio, open_audio
from whisper_gpu.audio.versions import VersionedPath

__all__ = [
    "ALL_CHANNELS",
    "FRAMES_PER_SECOND",
    "HOP_LENGTH",
    "MARGIN",
    "N_FRAMES",
    "N_SAMPLES",
    "SAMPLE_RATE",
    "AudioSource",
    "AudioStream",
    "EncodedFile",
    "HeadStart",
    "VersionedPath",
    "captured",
    "is_column_value",
    "load_audio",
    "log10_mel",
    "log_mel_spectrogram",
    "normalise_mel",
    "open_audio",
    "open_stream",
    "unwrapped",
]

if TYPE_CHECKING:
    from whisper_gpu.audio.mel import (
        MARGIN,
        log10_mel,
        log_mel_spectrogram,
        normalise_mel,
    )
else:

    def __getattr__(name: str) -> object:
        """The names of `mel` bring in torch, and a file can be decoded before that is there."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("whisper_gpu.audio.mel"), name)
