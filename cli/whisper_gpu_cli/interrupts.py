"""Ctrl-C that returns to the prompt at once, whatever is running."""

import atexit
import os
import signal
import socket
import threading
import time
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
        atexit.register(watcher.join)  # it has the last word, even if the rest ends sooner
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a shell may ignore it
        return
    # Python runs a handler only when the main thread wakes, but writes to this socket at once.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.detach())
    watcher = threading.Thread(target=_leave_after_interrupt, args=[signals], daemon=True)
    watcher.start()
    signal.signal(signal.SIGINT, interrupt)


def _leave_after_interrupt(signals: socket.socket) -> None:
    while signals.recv(1)[0] != signal.SIGINT:
        pass
    time.sleep(_GRACE)
    # Not through sys.stderr, whose lock the interrupted thread may hold.
    with suppress(OSError):
        os.write(2, (("\r\033[K" if os.isatty(2) else "") + MESSAGE + "\n").encode())
    os._exit(INTERRUPTED)
