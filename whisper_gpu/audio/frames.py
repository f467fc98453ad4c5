"""From FFmpeg's frames to blocks of 16 kHz mono samples."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import av
import numpy as np
import soxr

from whisper_gpu.audio import ranges
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import PIECE_VALUES, Mixer, is_surround
from whisper_gpu.audio.ranges import Blocks

_SILENCE_SECONDS = 16  # in one block


class Decoded(NamedTuple):
    """A range of packets that another thread has decoded. It stands for one long frame."""

    blocks: list[np.ndarray]  # as `mixed` gives them
    samples: int
    sample_rate: int
    layout: av.AudioLayout
    time: float  # seconds
    n_bytes: int  # of its packets
    end: int | None  # that of its last batch


Frame: TypeAlias = av.AudioFrame | Decoded


def to_blocks(placed: Iterable[tuple[float, Frame]], mixer: Mixer) -> Blocks:
    """Each frame comes with the seconds of silence that are before it in all."""
    n_silent = 0
    # A run ends at a gap, and where a splice changes the rate or the channels.
    for (silence, *_), run in itertools.groupby(placed, _run_key):
        yield from _zeros(silence - n_silent)
        yield from _convert((frame for _, frame in run), mixer)
        n_silent = silence


def float_format(n_channels: int) -> str:
    """Most decoders give stereo a channel at a time, which is also how it is mixed."""
    return "fltp" if n_channels <= 2 else "flt"


def mixed(floats: av.AudioFrame, layout: av.AudioLayout, mixer: Mixer) -> np.ndarray:
    """(samples,), or (samples, channels) if the dialogue is still to be found among those."""
    values = floats.to_ndarray()
    values = values.T if floats.format.is_planar else values.reshape(floats.samples, -1)
    return mixer.marked(values) if _has_dialogue(layout, mixer) else mixer.to_marked_mono(values)


def _run_key(placed: tuple[float, Frame]) -> tuple[int, int, str]:
    silence, frame = placed
    return round(silence * SAMPLE_RATE), frame.sample_rate, frame.layout.name


def _convert(frames: Iterator[Frame], mixer: Mixer) -> Blocks:
    """For frames of one rate and layout."""
    first = next(frames)
    rate, layout = first.sample_rate, first.layout
    n_channels = mixer.check_channels(layout.nb_channels)
    blocks = _mix_all(itertools.chain([first], frames), layout, mixer)
    if _has_dialogue(layout, mixer):
        from whisper_gpu.audio import surround  # it needs torch

        channels = _resampled_in_turn(blocks, rate, n_channels)
        yield from surround.dialogue(channels, channel_names(layout), mixer)
    else:
        yield from ranges.resample(blocks, rate)


def _mix_all(frames: Iterable[Frame], layout: av.AudioLayout, mixer: Mixer) -> Iterator[np.ndarray]:
    # One for each format of samples.
    to_floats = defaultdict[str, av.AudioResampler](
        lambda: av.AudioResampler(float_format(layout.nb_channels))
    )
    for format, alike in itertools.groupby(frames, _sample_format):
        for frame in _joined(alike):
            if isinstance(frame, Decoded):
                yield from frame.blocks
            else:
                for floats in to_floats[format].resample(frame):
                    yield mixed(floats, layout, mixer)


def _sample_format(frame: Frame) -> str:
    return "" if isinstance(frame, Decoded) else frame.format.name


def _joined(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Long frames from short ones, to keep Python's share small."""
    queue, size = av.AudioFifo(), 0
    for frame in frames:
        if isinstance(frame, Decoded):
            yield frame
            continue
        size = size or PIECE_VALUES // frame.layout.nb_channels
        frame.pts = None  # or the queue would insist on unbroken times
        queue.write(frame)
        if queue.samples >= size and (joined := queue.read()):
            yield joined
    if joined := queue.read():
        yield joined


def _has_dialogue(layout: av.AudioLayout, mixer: Mixer) -> bool:
    return mixer.takes_all_channels and is_surround(channel_names(layout))


def channel_names(layout: av.AudioLayout) -> list[str]:
    return [channel.name for channel in layout.channels]


def _resampled_in_turn(blocks: Iterable[np.ndarray], rate: int, n_channels: int) -> Blocks:
    """Ranges of many channels would take much memory, only to wait for the voice detector."""
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, n_channels)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.empty((0, n_channels), np.float32), last=True)


def _zeros(n_samples: int) -> Blocks:
    size = _SILENCE_SECONDS * SAMPLE_RATE
    for start in range(0, n_samples, size):
        yield np.zeros(min(size, n_samples - start), np.float32)
