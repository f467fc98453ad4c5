"""WAV, FLAC, AIFF and Ogg through libsndfile, which seeks exactly and runs without the GIL."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.mixer import PIECE_VALUES, Mixer
from whisper_gpu.audio.sizes import ogg_stream_starts

_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS")
_FLAC_COUNT = 22  # the offset of the low 32 bits of its number of samples
_UNKNOWN_LENGTH = 2**62  # frames; libsndfile reports the largest count that it can


class DamageError(Exception):
    """libsndfile could not deliver a range in full."""


@dataclass(frozen=True)
class Seekable:
    file: EncodedFile
    mixer: Mixer
    n_frames: int
    rate: int
    n_channels: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """Those frames, in mono."""
        step, pieces = PIECE_VALUES // self.n_channels, []
        try:
            with _open(self.file) as sound:
                if start:
                    sound.seek(start)
                for first in range(start, stop, step):
                    frames = sound.read(min(step, stop - first), dtype="float32", always_2d=True)
                    pieces.append(self.mixer.to_marked_mono(frames))
                has_hole = "hole" in sound.extra_info  # a lost Ogg page is only logged
        except soundfile.SoundFileError as error:
            raise DamageError from error
        if has_hole or sum(map(len, pieces)) < stop - start:
            raise DamageError
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def probe(file: EncodedFile, mixer: Mixer) -> Seekable | None:
    """Recognise a file by its content. None if libsndfile cannot be trusted to read all of it."""
    # It knows nothing of tracks, and checks a mended size against others that are as wrong.
    if file.read(0, 4) not in _SIGNATURES or len(ogg_stream_starts(file)) > 1 or file.patches:
        return None
    try:
        with _open(file) as sound:
            rate, n_channels = mixer.check_rate(sound.samplerate), sound.channels
            exact = sound.seekable() and not sound.subtype.startswith("MPEG")
            if exact and 0 < sound.frames < _UNKNOWN_LENGTH and not _outruns_count(file, sound):
                return Seekable(file, mixer, sound.frames, rate, mixer.check_channels(n_channels))
    except soundfile.SoundFileError:
        pass  # a codec or a container that only FFmpeg knows, such as AVI
    return None


def _outruns_count(file: EncodedFile, sound: soundfile.SoundFile) -> bool:
    """Whether a FLAC holds more samples than it declares. libsndfile would stop at that count."""
    if sound.format != "FLAC":
        return False
    one_more = ((sound.frames + 1) % 2**32).to_bytes(4)
    try:
        with _open(file.patched({_FLAC_COUNT: one_more})) as longer:
            longer.seek(sound.frames)
    except soundfile.SoundFileError:
        return False
    return True


@contextlib.contextmanager
def _open(file: EncodedFile) -> Iterator[soundfile.SoundFile]:
    # Given a descriptor, libsndfile reads by itself; given an object, it calls back to Python.
    own = _reopened(file)
    with (
        own or file.open() as handle,
        soundfile.SoundFile(own.fileno() if own else handle, closefd=False) as sound,
    ):
        yield sound


def _reopened(file: EncodedFile) -> BinaryIO | None:
    """A handle with a position of its own, if the path still leads to the same bytes."""
    try:
        handle = file.path and file.path.open("rb")
    except OSError:  # it was moved or deleted
        return None
    if handle:
        status = os.fstat(handle.fileno())
        if status.st_size == file.size and os.path.samestat(
            status, os.fstat(file.storage.fileno())
        ):
            return handle
        handle.close()
    return None
