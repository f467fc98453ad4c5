"""Any source as a stream of 16 kHz mono blocks."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from whisper_gpu.audio import sndfile, wav
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import DAMAGED, Mixer
from whisper_gpu.audio.ranges import Blocks, decode_ranges
from whisper_gpu.audio.sources import AudioSource, EncodedFile, as_file, as_floats, as_frames
from whisper_gpu.errors import AudioError

if TYPE_CHECKING:
    from whisper_gpu.audio.ffmpeg import Container

ALL_CHANNELS = slice(None)


class AudioStream:
    """One pass over a recording. Opening it and reading it both block."""

    duration: float | None  # seconds; an estimate, for showing progress
    n_channels: int  # where the recording starts

    def __init__(
        self,
        source: AudioSource,
        sample_rate: int | None = None,
        *,
        track: int | None = None,
        channels: slice = ALL_CHANNELS,
    ) -> None:
        self._track = track
        with ExitStack() as self._resources:
            if isinstance(source, np.ndarray | torch.Tensor):
                self._mixer = Mixer("the array", channels)
                self._blocks = self._open_array(as_frames(source), sample_rate)
            else:
                file = as_file(source)
                self._mixer = Mixer(file.name, channels)
                self._blocks = self._open_file(file)
            self._resources = self._resources.pop_all()

    @property
    def name(self) -> str:
        return self._mixer.name

    @property
    def warnings(self) -> list[str]:
        """Damage and other surprises. The list is complete once the last block is read."""
        return sorted(self._mixer.warnings)

    @property
    def notes(self) -> list[str]:
        return sorted(self._mixer.notes)

    def blocks(self) -> Iterator[np.ndarray]:
        """float32 samples in order, in blocks of any length."""
        try:
            yield from self._blocks
        except OSError as error:
            raise self._mixer.error(f"{error.strerror}; check its disk, then try again") from error

    def close(self) -> None:
        self._blocks.close()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open_array(self, frames: np.ndarray, sample_rate: int | None) -> Blocks:
        def read(start: int, stop: int) -> np.ndarray:
            return self._mixer.to_mono(as_floats(frames[start:stop]))

        rate = self._mixer.check_rate(SAMPLE_RATE if sample_rate is None else sample_rate)
        self._mixer.check_track(self._track, 1)
        self.duration, self.n_channels = len(frames) / rate, frames.shape[1]
        return decode_ranges(read, len(frames), rate)

    def _open_file(self, file: EncodedFile) -> Blocks:
        if len(offsets := wav.part_offsets(file)) > 1:
            parts = wav.parts(file, offsets)
            first = self._open_file(next(parts))
            self.duration = None
            return self._read_parts(first, parts)
        if wav.is_cut_short(file):
            self._mixer.warn("the file is shorter than its header says, so its end is missing")
        if seekable := sndfile.probe(file, self._mixer):
            self._mixer.check_track(self._track, 1)
            self.duration, self.n_channels = seekable.n_frames / seekable.rate, seekable.n_channels
            return self._read_seekable(seekable)
        container = self._open_container(file)
        self.duration, self.n_channels = container.duration, container.n_channels
        return container.blocks()

    def _read_parts(self, first: Blocks, parts: Iterator[EncodedFile]) -> Blocks:
        yield from first
        for part in parts:
            try:
                yield from self._open_file(part)
            except AudioError:
                self._mixer.warn(DAMAGED)

    def _open_container(self, file: EncodedFile) -> "Container":
        from whisper_gpu.audio.ffmpeg import Container  # PyAV is slow to import

        return Container(file, self._mixer, self._track, self._resources)

    def _read_seekable(self, seekable: sndfile.Seekable) -> Blocks:
        def read(start: int, stop: int) -> np.ndarray:
            return self._mixer.to_mono(seekable.read(start, stop))

        n_done = 0
        try:
            for block in decode_ranges(read, seekable.n_frames, seekable.rate):
                n_done += len(block)
                yield block
        except sndfile.DamageError:
            self._mixer.warn(DAMAGED)
            # FFmpeg gets past damage, but cannot seek exactly: drop what was already given.
            for block in self._open_container(seekable.file).blocks():
                yield block[n_done:]
                n_done = max(0, n_done - len(block))


def open_audio(source: AudioSource, sample_rate: int | None = None) -> AudioStream:
    """Start reading a recording. `sample_rate` is an array's; a file states its own."""
    return AudioStream(source, sample_rate)


def load_audio(source: AudioSource, sample_rate: int | None = None) -> np.ndarray:
    """A whole recording as 16 kHz mono float32 samples.

    `sample_rate` is the rate of an array that is not at 16 kHz. Damage is logged as a warning.
    """
    with open_audio(source, sample_rate) as stream:
        samples = np.concatenate([np.empty(0, np.float32), *stream.blocks()])
    for warning in stream.warnings:
        logging.getLogger("whisper_gpu").warning("%s: %s", stream.name, warning)
    return samples
