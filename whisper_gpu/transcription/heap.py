"""Returns the C heap's free pages to the system, so that memory stays level over many recordings.

glibc gives back only the end of a heap, and torch's aligned buffers leave holes that it seldom
fills again. Over thousands of clips, the holes would take several times the memory that is in use.
"""

import ctypes
import itertools
import sys

_RECORDINGS_A_TRIM = 200  # a trim takes tens of milliseconds, without the interpreter's lock

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_recordings = itertools.count(1)


def count_recording() -> None:
    """Call this from a thread that may block."""
    if _trim and next(_recordings) % _RECORDINGS_A_TRIM == 0:
        _trim(ctypes.c_size_t(0))
