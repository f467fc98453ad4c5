"""Which recordings a command means, what their outputs are called, and which are done."""

from whisper_gpu.files.finding import STDIN, Inputs, find_inputs, is_recording, read_list
from whisper_gpu.files.folder import Folder, WriteError
from whisper_gpu.files.naming import NamePattern, output_stems, own_stem
from whisper_gpu.files.origins import CHANGED, Origin, Recipe, Source
from whisper_gpu.files.plan import Plan, Recording
from whisper_gpu.files.resuming import Done
from whisper_gpu.files.store import DISK

__all__ = [
    "CHANGED",
    "DISK",
    "STDIN",
    "Done",
    "Folder",
    "Inputs",
    "NamePattern",
    "Origin",
    "Plan",
    "Recipe",
    "Recording",
    "Source",
    "WriteError",
    "find_inputs",
    "is_recording",
    "output_stems",
    "own_stem",
    "read_list",
]
