"""Checks on decoded samples, their mix down to one channel, and the account of what was lost."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whisper_gpu.errors import AudioError

ALL_CHANNELS = slice(None)
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 768_000  # Hz
MAX_CHANNELS = 64
NOT_SAMPLES = "it holds NaN or infinite samples; replace them with zeros"
# Frames times channels that are best mixed at once. With fewer, threads spend their time handing
# each other the GIL, and with more they wait for fresh pages.
PIECE_VALUES = 1 << 20
_USUAL_COUNTS = (6, 8)  # 5.1 and 7.1, which many files hold without naming their channels

# Channels cancel where their mix has under this share of the power that unrelated ones would give.
_CANCELLED = 0.1
_FAINT = 0.01  # a stretch with this share of the loudest one's power is hiss, and no one's voice
_STRETCH = 16_000  # frames that are judged together, since an edit can flip a channel midway

_UNSCALED = 100.0  # a peak this far above full scale means integers stored as floats
_NO_SAMPLE = 2.0**32  # a value beyond any integer sample can only be damage
_NEIGHBOURS = 64  # frames on each side of such a value are taken to be damaged too


def is_surround(names: Sequence[str]) -> bool:
    """`names` has FFmpeg's name for each channel, or anything else where the file gives none."""
    return len(names) in _USUAL_COUNTS or (len(names) > 2 and "FL" in names)


@dataclass
class Loss:
    first: float | None = None  # seconds into the recording; None if nothing is lost
    seconds: float = 0.0

    def add(self, position: float, seconds: float) -> None:
        self.first = position if self.first is None else min(self.first, position)
        self.seconds += seconds


class Mixer:
    """Serves every thread that decodes a part of one recording, and collects its warnings."""

    def __init__(self, name: str, channels: slice) -> None:
        self.name = name
        self.notes: set[str] = set()
        self.position = 0.0  # seconds into the recording at which the current part starts
        self.damage, self.holes = Loss(), Loss()
        # Seconds of decoded packets and of the holes between them, over all the file's parts.
        self.sound = self.claimed_silence = 0.0
        self.takes_all_channels = channels == ALL_CHANNELS
        self._channels = channels
        self._warnings: set[str] = set()
        self._loudest = self._loudest_cancelled = 0.0  # the power of a stretch
        self._lock = threading.Lock()

    @property
    def warnings(self) -> list[str]:
        causes = ("the file is damaged", self.damage), ("the audio has holes", self.holes)
        warnings = set(self._warnings)
        if self._loudest_cancelled > _FAINT * self._loudest:
            warnings.add("the channels cancel each other, so only the loudest was used")
        return sorted(warnings) + [
            f"{cause}: about {max(loss.seconds, 0.1):.1f} s lost, starting at {loss.first:.1f} s"
            for cause, loss in causes
            if loss.first is not None
        ]

    def warn(self, warning: str) -> None:
        self._warnings.add(warning)

    def error(self, cause: str) -> AudioError:
        return AudioError(f"cannot read {self.name}: {cause}")

    def check_rate(self, rate: float) -> int:
        if rate not in range(MIN_SAMPLE_RATE, MAX_SAMPLE_RATE + 1):
            raise self.error(
                f"its sample rate is {rate!r}; give a whole number of hertz "
                f"from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
            )
        return int(rate)

    def check_channels(self, count: int) -> int:
        if count > MAX_CHANNELS:
            raise self.error(f"it has {count} channels; mix them down to {MAX_CHANNELS} or fewer")
        return count

    def check_track(self, number: int | None, n_tracks: int) -> None:
        if number is not None and number >= n_tracks:
            choices = "0" if n_tracks == 1 else f"from 0 to {n_tracks - 1}"
            raise self.error(f"it has no audio track {number}; give audio_track {choices}")

    def to_mono(self, frames: np.ndarray) -> np.ndarray:
        """float32 (frames, channels) to (frames,). Chosen channels that they lack are silent."""
        return self.checked(self.to_marked_mono(frames))

    def checked(self, marked: np.ndarray) -> np.ndarray:
        if np.isnan(marked).any():
            raise self.error(NOT_SAMPLES)
        return marked

    def to_marked_mono(self, frames: np.ndarray) -> np.ndarray:
        """The same for frames that may be damaged, with NaN for whatever cannot be a sample."""
        frames = frames[:, self._channels]
        if not frames.size:
            return np.zeros(len(frames), np.float32)
        return self._mix(self.marked(frames))

    def marked(self, frames: np.ndarray) -> np.ndarray:
        """The frames, with NaN in all the channels around any value that cannot be a sample."""
        peak = np.maximum(frames.max(initial=0), -frames.min(initial=0))
        if not peak <= _NO_SAMPLE:
            is_bad = ~(np.abs(frames) <= _NO_SAMPLE).all(axis=1)
            is_bad = np.convolve(is_bad, np.ones(2 * _NEIGHBOURS + 1))[_NEIGHBOURS:-_NEIGHBOURS] > 0
            return np.where(is_bad[:, None], np.nan, frames)
        if peak > _UNSCALED:
            self.warn("the samples are far beyond full scale: floats should run from -1 to 1")
        return frames

    def _mix(self, frames: np.ndarray) -> np.ndarray:
        if frames.shape[1] == 1:
            return frames[:, 0]
        channels = np.ascontiguousarray(frames.T)
        mono = channels.sum(axis=0)  # `mean` would divide in float64, which is slow
        mono /= len(channels)
        n_stretches = -(-len(mono) // _STRETCH)
        powers = _powers(channels, n_stretches)
        if_unrelated = powers.mean(axis=0) / len(channels)
        cancelled = _powers(mono, n_stretches) < _CANCELLED * if_unrelated
        highest = np.nan_to_num(powers.max(axis=0))
        with self._lock:
            self._loudest = highest.max(initial=self._loudest)
            self._loudest_cancelled = highest[cancelled].max(initial=self._loudest_cancelled)
        if not cancelled.any():
            return mono
        loudest = channels[powers[:, cancelled].sum(axis=1).argmax()]
        is_cancelled = cancelled.repeat(len(mono) // n_stretches)
        return np.where(np.pad(is_cancelled, (0, len(mono) % n_stretches), "edge"), loudest, mono)


def _powers(samples: np.ndarray, n_stretches: int) -> np.ndarray:
    """From (..., samples) to the mean square of each equal stretch. A remainder is left out."""
    size = samples.shape[-1] // n_stretches
    stretches = samples[..., : n_stretches * size].reshape(*samples.shape[:-1], n_stretches, size)
    return np.einsum("...i,...i->...", stretches, stretches) / size
