"""The Python interface: load a model and transcribe with it."""

from whisper_gpu.api.live import LiveStream
from whisper_gpu.api.loading import load_model, transcribe
from whisper_gpu.api.model import Model
from whisper_gpu.api.streams import Outcome
from whisper_gpu.transcription.live import LiveUpdate

__all__ = ["LiveStream", "LiveUpdate", "Model", "Outcome", "load_model", "transcribe"]
