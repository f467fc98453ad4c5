"""Clean 16 kHz speech made harder, the same way on every run."""

import functools
import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr

from whisper_gpu.audio import SAMPLE_RATE

_LOOP = 60 * SAMPLE_RATE  # samples of noise or music, repeated under longer speech
_TELEPHONE_RATE = 8000
_TELEPHONE_BAND = (300, 3400)  # Hz


@functools.cache
def noise() -> np.ndarray:
    """Pink noise, flat below 20 Hz so that its power is where it can be heard."""
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(_LOOP))
    hertz = np.fft.rfftfreq(_LOOP, 1 / SAMPLE_RATE)
    return _unit_power(np.fft.irfft(spectrum / np.sqrt(hertz.clip(min=20))))


@functools.cache
def music() -> np.ndarray:
    """Plucked chords, a pentatonic tune and a drum, at 120 beats a minute."""
    random = np.random.default_rng(0)
    time = np.arange(SAMPLE_RATE) / SAMPLE_RATE

    @functools.cache
    def note(semitones: int) -> np.ndarray:
        harmonics = np.arange(1, 7)[:, None]
        waves = np.sin(2 * np.pi * 110 * 2 ** (semitones / 12) * harmonics * time) / harmonics
        return waves.sum(0) * np.exp(-4 * time)

    drum = random.standard_normal(len(time)) * np.exp(-40 * time)
    track = np.zeros(_LOOP + len(time))
    for step, start in enumerate(range(0, _LOOP, SAMPLE_RATE // 4)):
        sound = note(12 * int(random.integers(1, 3)) + int(random.choice([0, 2, 4, 7, 9])))
        if step % 2 == 0:
            root = (0, 5, 7, 5)[step // 8 % 4]
            sound = sound + drum + sum(note(root + interval) for interval in (0, 4, 7)) / 2
        track[start : start + len(time)] += sound
    return _unit_power(track[:_LOOP])


def mix(
    speech: np.ndarray, other: Callable[[], np.ndarray], decibels: float, start: float = 0
) -> np.ndarray:
    """`decibels` is the ratio of the mean powers; the loop starts `start` of the way through."""
    gain = float(speech.std()) * 10 ** (-decibels / 20)
    mixed = speech + gain * np.resize(np.roll(other(), -round(start * _LOOP)), len(speech))
    return mixed / max(float(np.abs(mixed).max()), 1.0)


def telephone(speech: np.ndarray) -> np.ndarray:
    """Through the telephone band and G.711, and back to 16 kHz."""
    narrow = soxr.resample(speech, SAMPLE_RATE, _TELEPHONE_RATE)
    size = 1 << len(narrow).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / _TELEPHONE_RATE)
    in_band = (hertz >= _TELEPHONE_BAND[0]) & (hertz <= _TELEPHONE_BAND[1])
    narrow = np.fft.irfft(np.fft.rfft(narrow, size) * in_band)[: len(narrow)]
    file = io.BytesIO()
    soundfile.write(file, narrow.clip(-1, 1), _TELEPHONE_RATE, "ULAW", format="WAV")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], _TELEPHONE_RATE, SAMPLE_RATE)


def _unit_power(samples: np.ndarray) -> np.ndarray:
    return (samples / samples.std()).astype(np.float32)


_MIXES = {
    "noise-10": (noise, 10),
    "noise-0": (noise, 0),
    "music-10": (music, 10),
    "music-0": (music, 0),
}
CONDITIONS = ("clean", *_MIXES, "telephone")


def variants(condition: str, placements: int) -> list[Callable[[np.ndarray], np.ndarray]]:
    """A mix has several, because where its beats fall among the words moves counts by a fifth."""
    if condition not in _MIXES:
        return [telephone if condition == "telephone" else np.asarray]
    other, decibels = _MIXES[condition]
    starts = np.arange(placements) / placements
    return [functools.partial(mix, other=other, decibels=decibels, start=each) for each in starts]
