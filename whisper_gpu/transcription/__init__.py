"""Audio to a transcript, in coroutines that run on the engine's loop. Start at recording.py."""

from .assembly import OnProgress, OnSegment
from .recording import detect_language, find_speech, transcribe_recording

__all__ = ["OnProgress", "OnSegment", "detect_language", "find_speech", "transcribe_recording"]
