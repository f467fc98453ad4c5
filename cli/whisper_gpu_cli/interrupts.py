"""Ctrl-C that returns to the prompt at once, whatever is running."""

import os
import signal
import threading
from contextlib import suppress

from whisper_gpu_cli.console import INTERRUPTED, Console

MESSAGE = "interrupted; the files already written are complete"
_GRACE = 0.3  # seconds for the main thread to remove a half-written file and the progress bar


def exit_promptly_on_interrupt(console: Console) -> None:
    """Ctrl-C raises KeyboardInterrupt as usual, and the process ends soon after in any case.

    Closing a model waits for the batch, compilation or download under way, which can take minutes.
    """

    def interrupt(*signal_and_frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        console.is_muted = True  # a library may turn the interrupt into some other error
        threading.Timer(_GRACE, _leave).start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell may ignore it
        signal.signal(signal.SIGINT, interrupt)


def _leave() -> None:
    # Not through sys.stderr, whose lock the interrupted thread may hold.
    with suppress(OSError):
        os.write(2, (("\r\033[K" if os.isatty(2) else "") + MESSAGE + "\n").encode())
    os._exit(INTERRUPTED)
