"""Checks on decoded samples, and their mix down to one channel."""

import numpy as np

from whisper_gpu.errors import AudioError

DAMAGED = "the file is damaged, and some of its sound may be missing"
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 768_000  # Hz
_CANCELLED = 0.01  # a mix with this share of the channels' mean energy has lost its sound
_STRETCH = 16_000  # frames that are judged together, since an edit can flip a channel midway
_UNSCALED = 100.0  # a peak this far above full scale means integers stored as floats


class Mixer:
    """Serves every thread that decodes a part of one recording, and collects its warnings."""

    def __init__(self, name: str, channels: slice) -> None:
        self.name = name
        self.warnings: set[str] = set()
        self.notes: set[str] = set()
        self._channels = channels

    def warn(self, warning: str) -> None:
        self.warnings.add(warning)

    def error(self, cause: str) -> AudioError:
        return AudioError(f"cannot read {self.name}: {cause}")

    def check_rate(self, rate: float) -> int:
        if rate not in range(MIN_SAMPLE_RATE, MAX_SAMPLE_RATE + 1):
            raise self.error(
                f"its sample rate is {rate!r}; give a whole number of hertz "
                f"from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
            )
        return int(rate)

    def check_track(self, number: int | None, n_tracks: int) -> None:
        if number is not None and number >= n_tracks:
            choices = "0" if n_tracks == 1 else f"from 0 to {n_tracks - 1}"
            raise self.error(f"it has no audio track {number}; give audio_track {choices}")

    def to_mono(self, frames: np.ndarray) -> np.ndarray:
        """float32 (frames, channels) to (frames,). Channels that it lacks are silent."""
        frames = frames[:, self._channels]
        if not frames.size:
            return np.zeros(len(frames), np.float32)
        peak = np.abs(frames).max(initial=0)
        if not np.isfinite(peak):
            raise self.error("it holds NaN or infinite samples; replace them with zeros")
        if peak > _UNSCALED:
            self.warn("the samples are far beyond full scale: floats should run from -1 to 1")
        if frames.shape[1] == 1:
            return frames[:, 0]
        channels = np.ascontiguousarray(frames.T)
        mono = channels.mean(axis=0)
        edges = np.linspace(0, len(mono), 1 + -(-len(mono) // _STRETCH), dtype=int)
        energies = np.add.reduceat(np.square(channels), edges[:-1], axis=1)
        cancelled = np.add.reduceat(np.square(mono), edges[:-1]) < _CANCELLED * energies.mean(0)
        if not cancelled.any():
            return mono
        self.warn("the channels cancel each other, so only the loudest was used")
        loudest = channels[energies[:, cancelled].sum(axis=1).argmax()]
        return np.where(np.repeat(cancelled, np.diff(edges)), loudest, mono)
