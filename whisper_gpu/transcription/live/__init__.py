"""Audio that is still arriving, to provisional and then final text."""

from whisper_gpu.transcription.live.captioner import Captioner, live_options
from whisper_gpu.transcription.live.inbox import Inbox, Pcm
from whisper_gpu.transcription.live.script import LiveUpdate

__all__ = ["Captioner", "Inbox", "LiveUpdate", "Pcm", "live_options"]
