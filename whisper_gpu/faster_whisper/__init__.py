"""faster-whisper's API over ours, so that its programs need only a new import.

Its modules have faster-whisper's names. docs/migrating.md lists what differs.
"""

from whisper_gpu import __version__
from whisper_gpu.faster_whisper.audio import decode_audio
from whisper_gpu.faster_whisper.transcribe import BatchedInferencePipeline, WhisperModel
from whisper_gpu.faster_whisper.utils import available_models, download_model, format_timestamp

__all__ = [
    "BatchedInferencePipeline",
    "WhisperModel",
    "__version__",
    "available_models",
    "decode_audio",
    "download_model",
    "format_timestamp",
]
