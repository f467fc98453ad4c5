"""Which recordings a command means, and what their outputs are called."""

from whisper_gpu.files.finding import STDIN, Inputs, find_inputs, is_recording, read_list
from whisper_gpu.files.naming import NamePattern, output_stems, own_stem

__all__ = [
    "STDIN",
    "Inputs",
    "NamePattern",
    "find_inputs",
    "is_recording",
    "output_stems",
    "own_stem",
    "read_list",
]
