"""WAV, FLAC, AIFF and Ogg through libsndfile, which seeks exactly and runs without the GIL.

It trusts headers, and stops without a word where they say. Any file for which that could lose
sound is declined here, and goes to FFmpeg's libraries.
"""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

from whisper_gpu.audio.mixer import Mixer
from whisper_gpu.audio.sources import EncodedFile
from whisper_gpu.audio.wav import outruns_header

_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS")
# What a stream begins with. A second one means that files were joined.
_STREAM_STARTS = {b"OggS": b"OggS\x00\x02", b"fLaC": b"fLaC\x00\x00\x00\x22"}
_UNKNOWN_LENGTH = 2**62  # frames; libsndfile reports the largest count that it can


class DamageError(Exception):
    """libsndfile could not deliver a range in full."""


@dataclass(frozen=True)
class Seekable:
    file: EncodedFile
    n_frames: int
    rate: int
    n_channels: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """float32 (stop - start, channels)."""
        try:
            with _open(self.file) as sound:
                if start:
                    sound.seek(start)
                frames = sound.read(stop - start, dtype="float32", always_2d=True)
                has_hole = "hole" in sound.extra_info  # a lost Ogg page is only logged
        except soundfile.SoundFileError as error:
            raise DamageError from error
        if has_hole or len(frames) < stop - start:
            raise DamageError
        return frames


def probe(file: EncodedFile, mixer: Mixer) -> Seekable | None:
    """Recognise a file by its content. None if libsndfile cannot be trusted to read all of it."""
    with file.open() as handle:
        signature = handle.read(4)
        if signature not in _SIGNATURES:
            return None
        if signature in _STREAM_STARTS and _holds(handle, _STREAM_STARTS[signature]):
            return None
    if outruns_header(file):
        return None
    try:
        with _open(file) as sound:
            exact = sound.seekable() and not sound.subtype.startswith("MPEG")
            if exact and 0 < sound.frames < _UNKNOWN_LENGTH:
                rate = mixer.check_rate(sound.samplerate)
                return Seekable(file, sound.frames, rate, sound.channels)
    except soundfile.SoundFileError:
        pass  # a codec or a container that only FFmpeg knows, such as AVI
    return None


def _holds(handle: BinaryIO, marker: bytes) -> bool:
    tail = b""
    while chunk := handle.read(1 << 20):
        if marker in tail + chunk:
            return True
        tail = chunk[-len(marker) :]
    return False


@contextlib.contextmanager
def _open(file: EncodedFile) -> Iterator[soundfile.SoundFile]:
    with file.open() as handle:
        # Given a descriptor, libsndfile reads by itself; given an object, it calls back to Python.
        target = handle if isinstance(handle, io.BytesIO) else handle.fileno()
        with soundfile.SoundFile(target, closefd=False) as sound:
            yield sound
