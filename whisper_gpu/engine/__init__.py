"""Continuous batching of windows from any number of recordings and callers, on one device."""

from .engine import Engine
from .lanes import Lane, Reading, current_lane
from .window import Alignment, Window

__all__ = ["Alignment", "Engine", "Lane", "Reading", "Window", "current_lane"]
