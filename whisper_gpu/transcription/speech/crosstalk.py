"""Taking out of each channel what leaked into it from the others.

Quiet speech is raised for the detector and the model, so a leak would be transcribed again however
faint it is. Its level cannot tell it from a faint caller, but its waveform can: a leak is a delayed
and filtered copy of a louder channel.
"""

import asyncio

import numpy as np
import torch
from torch.nn.functional import max_pool1d, pad

from whisper_gpu.audio import SAMPLE_RATE, AudioSource
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import Options

from ..reader import BlockReader
from . import thresholds
from .excerpt import as_chunks, levels, n_chunks

_PROBE = n_chunks(8.192)  # chunks in which the delay is sought; their samples are a power of two
_SPEECH_BAND = (200, 3400)  # Hz
_FRAME, _HOP = 4096, 1024  # samples; a frame is long enough to hold a room's early echoes
_RINGING = 6  # hops for which the later echoes go on


class ChannelGroup:
    """Where the readers of one recording's channels meet at each block, to see the others'."""

    def __init__(self, n_channels: int) -> None:
        self.size = n_channels
        self._blocks = [np.empty(0, np.float32)] * n_channels
        self._barrier = asyncio.Barrier(n_channels)

    async def exchange(self, number: int, block: np.ndarray) -> list[np.ndarray]:
        self._blocks[number] = block
        await self._barrier.wait()
        others = self._blocks[:number] + self._blocks[number + 1 :]
        await self._barrier.wait()  # or a quick reader could put its next block in too soon
        return others


class ChannelReader(BlockReader):
    """Reads one channel, without the others' leaks. All of the group must be read to the end."""

    def __init__(
        self,
        audio: AudioSource,
        sample_rate: int | None,
        options: Options,
        group: ChannelGroup,
        number: int,
    ) -> None:
        # The last one takes in any channels that appear later in the file, so that none is lost.
        channels = slice(number, number + 1 if number + 1 < group.size else None)
        super().__init__(audio, sample_rate, options, channels)
        self._group, self._number = group, number

    async def _next_block(self) -> np.ndarray:
        block = await super()._next_block()
        for other in await self._group.exchange(self._number, block):
            block = await asyncio.to_thread(without_leak, block, other)
        return block


def without_leak(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """One channel's samples, untouched unless they hold a fainter copy of the other's."""
    if len(own) < _FRAME or (delay := _find_delay(own, other)) is None:
        return own
    window = torch.hann_window(_FRAME)
    delayed = pad(torch.from_numpy(other), (delay, -delay))
    both = torch.stack([torch.from_numpy(own), delayed])
    heard, source = torch.stft(both, _FRAME, _HOP, window=window, return_complex=True)

    # The leak's filter, by least squares over the frames in which the other channel leads. Frames
    # that are loud here count for less, since this channel's own speaker may be in them.
    leading = thresholds.LEAK_SOURCE**2 * _power(heard)
    leads = _power(source) > leading
    weighted = source.conj() * leads / (_power(heard) + _power(heard).mean() / 100)
    response = (heard * weighted).sum(1) / ((source * weighted).sum(1) + 1e-12)
    leak = response[:, None] * source
    rest = heard - leak

    # Late echoes and a codec's noise are left, and are still enough to be taken for speech.
    left = _power(rest) / (_with_ringing(_power(leak)) + 1e-12)
    if leads.any():
        usual = float(left[leads].quantile(0.25))
        limit = min(thresholds.REMNANT * usual, thresholds.LARGEST_REMNANT)
        rest *= (left > limit) | (_with_ringing(_power(source)) < leading)
    return torch.istft(rest, _FRAME, _HOP, window=window, length=len(own)).numpy()


def _find_delay(own: np.ndarray, other: np.ndarray) -> int | None:
    """The samples by which a copy of the other channel lags in this one, if there is a copy.

    It is the peak of their whitened cross-correlation (GCC-PHAT), where the other leads most.
    """
    own_chunks, other_chunks = as_chunks(own), as_chunks(other)
    own_levels = levels(own_chunks)
    leads = (levels(other_chunks) > thresholds.LEAK_SOURCE * own_levels) & (own_levels > 0)
    if not leads.any():
        return None
    length = min(_PROBE, len(leads))
    first = int(np.convolve(leads * levels(other_chunks), np.ones(length), "valid").argmax())
    probe, size = slice(first, first + length), 2 * _PROBE * CHUNK
    taper = np.hanning(length * CHUNK)  # a cut through both channels would look like a copy
    own_part, other_part = (
        (own_chunks[probe] * leads[probe, None]).ravel(),
        other_chunks[probe].ravel(),
    )
    cross = np.fft.rfft(own_part * taper, size) * np.fft.rfft(other_part * taper, size).conj()
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    cross *= ((hertz > _SPEECH_BAND[0]) & (hertz < _SPEECH_BAND[1])) / (np.abs(cross) + 1e-20)
    reach = round(thresholds.LONGEST_LEAK_DELAY * SAMPLE_RATE)
    correlation = np.abs(np.roll(np.fft.irfft(cross), reach)[: 2 * reach + 1])
    is_clear = correlation.max() > thresholds.CLEAR_PEAK * np.sqrt(np.square(correlation).mean())
    return int(correlation.argmax()) - reach if is_clear else None


def _power(spectrogram: torch.Tensor) -> torch.Tensor:
    """(bins, frames) to (frames,)."""
    return (spectrogram.real.square() + spectrogram.imag.square()).sum(0)


def _with_ringing(power: torch.Tensor) -> torch.Tensor:
    """For each frame, the most power in it or shortly before it."""
    return max_pool1d(pad(power, (_RINGING, 0))[None], _RINGING + 1, stride=1)[0]
