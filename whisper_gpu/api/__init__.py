"""The Python interface: load a model and transcribe with it."""

from whisper_gpu.api.loading import load_model, transcribe
from whisper_gpu.api.model import Model
from whisper_gpu.api.streams import Outcome

__all__ = ["Model", "Outcome", "load_model", "transcribe"]
