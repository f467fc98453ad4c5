"""Audio that is still arriving, to provisional and then final text. Start at captioner.py."""

from .captioner import Captioner, live_options
from .captions import LiveUpdate
from .inbox import Inbox, Pcm
from .wakeup import Wakeup

__all__ = ["Captioner", "Inbox", "LiveUpdate", "Pcm", "Wakeup", "live_options"]
