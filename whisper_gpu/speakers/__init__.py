"""Who speaks when in a recording, in coroutines on the engine's loop. Start at diarizer.py."""

from .diarizer import Diarizer
from .weights import Weights, load_weights

__all__ = ["Diarizer", "Weights", "load_weights"]
