"""Any source as a stream of 16 kHz mono blocks."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Self

import numpy as np

from whisper_gpu.audio import parts
from whisper_gpu.audio.columns import unwrapped
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.mixer import ALL_CHANNELS, NOT_SAMPLES, Mixer, is_surround
from whisper_gpu.audio.ranges import Blocks, decode_ranges
from whisper_gpu.audio.reader import Reader
from whisper_gpu.audio.sources import AudioSource, as_file, as_floats, as_frames, is_tensor
from whisper_gpu.audio.versions import CHANGED, Version
from whisper_gpu.errors import AudioError


class AudioStream:
    """One pass over a recording. Opening it and reading it both block."""

    duration: float | None  # seconds; an estimate, for showing progress
    least_duration: float  # seconds that the header vouches for
    n_channels: int  # where the recording starts
    _blocks: Blocks | None

    def __init__(
        self,
        source: AudioSource,
        sample_rate: int | None = None,
        *,
        track: int | None = None,
        channels: slice = ALL_CHANNELS,
        cancelled: threading.Event | None = None,
    ) -> None:
        """Setting `cancelled`, from any thread, brings a file to an early end."""
        self._track = track
        self._ahead: deque[np.ndarray] = deque()
        with ExitStack() as self._resources:
            if isinstance(source, np.ndarray) or is_tensor(source):
                self._mixer = Mixer("the array", channels)
                self._blocks = self._open_array(as_frames(source), sample_rate)
            else:
                file, version = as_file(source, self._resources)
                self._mixer = Mixer(file.name, channels)
                with self._naming_disk_errors():
                    self._check_version(file, version)
                    cancelled = cancelled or file.cancelled
                    blocks = self._open_file(replace(file, cancelled=cancelled))
                self._blocks = self._while_unchanged(blocks, file, version, cancelled)
            self._resources = self._resources.pop_all()

    @property
    def name(self) -> str:
        return self._mixer.name

    @property
    def warnings(self) -> list[str]:
        """Damage and other surprises. The list is complete once the last block is read."""
        return self._mixer.warnings

    @property
    def notes(self) -> list[str]:
        return sorted(self._mixer.notes)

    def blocks(self) -> Iterator[np.ndarray]:
        """float32 samples in order, in blocks of any length."""
        while self._ahead:
            yield self._ahead.popleft()
        with self._naming_disk_errors():
            yield from self._blocks or ()

    def decode_ahead(self, n_samples: int, stop: threading.Event) -> None:
        """Keep about so many samples ready for `blocks`, or fewer once `stop` is set."""
        with self._naming_disk_errors():
            for block in self._blocks or ():
                self._ahead.append(block)
                n_samples -= len(block)
                if n_samples <= 0 or stop.is_set():
                    return

    def close(self) -> None:
        self._ahead.clear()
        if self._blocks:
            self._blocks.close()
        # From Python 3.12, closing an unstarted generator leaves it in a cycle with the file.
        self._blocks = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _naming_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._mixer.error(f"{error.strerror}; check its disk, then try again") from error

    def _open_array(self, frames: np.ndarray, sample_rate: int | None) -> Blocks:
        def read(start: int, stop: int) -> np.ndarray:
            return self._mixer.to_mono(as_floats(frames[start:stop]))

        def read_channels(start: int, stop: int) -> np.ndarray:
            return self._mixer.checked(self._mixer.marked(as_floats(frames[start:stop])))

        rate = self._mixer.check_rate(SAMPLE_RATE if sample_rate is None else sample_rate)
        self._mixer.check_track(self._track, 1)
        self.duration = self.least_duration = len(frames) / rate
        self.n_channels = frames.shape[1]
        names = [""] * self.n_channels
        if self._mixer.takes_all_channels and is_surround(names):
            from whisper_gpu.audio import surround  # it needs torch

            channels = decode_ranges(read_channels, len(frames), rate)
            return surround.dialogue(channels, names, self._mixer)
        return decode_ranges(read, len(frames), rate)

    def _open_file(self, file: EncodedFile) -> Blocks:
        found = parts.split(file)
        part, resources = next(found), self._resources.enter_context(ExitStack())
        first = Reader(part, self._mixer, self._track, resources)
        self.duration = first.duration and first.duration * file.size / part.file.size
        self.least_duration = 0.0 if part.n_missing else first.declared or 0.0
        self.n_channels = first.n_channels
        return self._without_nan(self._read_parts(first, found, resources))

    def _while_unchanged(
        self, blocks: Blocks, file: EncodedFile, version: Version | None, cancelled: threading.Event
    ) -> Blocks:
        """No block is given unless the file was still the same once it had been read."""
        with closing(blocks):
            for block in blocks:
                if cancelled.is_set():  # this block was decoded ahead
                    break
                if version and not version.is_untouched(file):
                    self._check_version(file, version)
                yield block
        self._check_version(file, version)

    def _check_version(self, file: EncodedFile, version: Version | None) -> None:
        if version and not version.is_held_by(file):
            raise self._mixer.error(CHANGED)

    def _read_parts(
        self, first: Reader, others: Iterator[parts.Part], resources: ExitStack
    ) -> Blocks:
        yield from first.blocks()
        for part in others:
            resources.close()
            try:
                yield from Reader(part, self._mixer, self._track, resources).blocks()
            except AudioError:
                self._mixer.warn(
                    f"the file is damaged: a part of {part.file.size} bytes, joined on at "
                    f"{self._mixer.position:.1f} s, could not be read"
                )

    def _without_nan(self, blocks: Blocks) -> Blocks:
        """In a file of floats, NaN is what damage looks like."""
        n_samples = n_lost = 0
        for block in blocks:
            if np.isnan(block.max(initial=0)):
                lost = np.flatnonzero(np.isnan(block))
                n_lost += len(lost)
                first = (n_samples + int(lost[0])) / SAMPLE_RATE
                self._mixer.damage.add(first, len(lost) / SAMPLE_RATE)
                block = np.nan_to_num(block)
            n_samples += len(block)
            yield block
        if n_lost and n_lost == n_samples:
            raise self._mixer.error(NOT_SAMPLES)


def open_audio(source: AudioSource, sample_rate: int | None = None) -> AudioStream:
    """Start reading a recording. `sample_rate` is an array's; a file states its own."""
    return AudioStream(*unwrapped(source, sample_rate))


def load_audio(source: AudioSource, sample_rate: int | None = None) -> np.ndarray:
    """A whole recording as 16 kHz mono float32 samples.

    `sample_rate` is the rate of an array that is not at 16 kHz. Warnings and notes are logged.
    """
    with open_audio(source, sample_rate) as stream:
        samples = np.concatenate([np.empty(0, np.float32), *stream.blocks()])
    for level, messages in ((logging.INFO, stream.notes), (logging.WARNING, stream.warnings)):
        for message in messages:
            logging.getLogger("whisper_gpu").log(level, "%s: %s", stream.name, message)
    return samples
