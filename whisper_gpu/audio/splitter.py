"""Splits a track into ranges of packets that are decoded on all cores.

Only what is regular is split off. The track's start and end, and whatever is near damage or an odd
time stamp, are given as packets, so priming, losses and the clock are dealt with as in one pass.
"""

import contextlib
import logging
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import av

from whisper_gpu.audio import bulk, frames, ranges
from whisper_gpu.audio.batches import BATCH_SIZE, Batch, with_next
from whisper_gpu.audio.frames import Decoded
from whisper_gpu.audio.mixer import PIECE_VALUES, Mixer
from whisper_gpu.audio.packets import PacketOrLoss, Packets

# The most in one range, whatever its stamps say.
_MOST_BATCHES = 128
_MOST_BYTES = 1 << 23
_MOST_VALUES = 1 << 22  # frames times channels

_MISMATCH = 0.04  # seconds by which the sound of a range may differ from what its stamps span


class _Range(NamedTuple):
    batches: list[Batch]
    run_up: Batch | None = None  # the batch before these; None if they are not to be split off
    start: float = 0.0  # seconds, by the stamps
    stop: float = 0.0


class _MismatchError(Exception):
    """The stamps of a range do not fit its sound."""


class Splitter:
    def __init__(self, track: av.AudioStream, header: bytes, mixer: Mixer) -> None:
        """`header` is what `bulk` gives for the track."""
        self._decoder, self._header, self._mixer = track.codec_context, header, mixer
        self._layout = self._decoder.layout
        self._is_raw = self._decoder.name.startswith("pcm_")
        values_a_second = max(self._decoder.sample_rate * self._layout.nb_channels, 1)
        self._seconds = min(ranges.RANGE_SECONDS, _MOST_VALUES / values_a_second)

    def split(
        self, batches: Iterable[Batch], packets: Packets
    ) -> Generator["Decoded | PacketOrLoss", None, None]:
        """The whole track in order. The track's own decoder is ready for each packet given."""
        before: Batch | None = None
        n_seeks: int | None = None  # when that decoder got `before`; None if it never did
        with contextlib.closing(ranges.in_order(self._decode, self._ranges(batches))) as results:
            for range, decoded in results:
                if decoded:
                    yield decoded
                else:
                    for packet in (each for batch in range.batches for each in batch.demux()):
                        if before and n_seeks != packets.n_seeks:
                            self._run_up(before)
                        before = None
                        yield packet
                before, n_seeks = range.batches[-1], None if decoded else packets.n_seeks

    def _ranges(self, batches: Iterable[Batch]) -> Iterator[_Range]:
        """A batch is split off if it is regular, and so are both its neighbours."""
        before: Batch | None = None
        range, n_bytes = None, 0
        for batch, after in with_next(batches):
            run_up, start, stop = (each.time if each else None for each in (before, batch, after))
            if run_up is None or start is None or stop is None:
                yield from filter(None, [range, _Range([batch])])
                range = None
            elif range and not self._is_full(range, n_bytes):
                range = _Range([*range.batches, batch], range.run_up, range.start, stop)
            else:
                yield from filter(None, [range])
                range, n_bytes = _Range([batch], before, start, stop), 0
            before, n_bytes = batch, n_bytes + sum(map(len, batch.data))

    def _is_full(self, range: _Range, n_bytes: int) -> bool:
        is_long = range.stop - range.start >= self._seconds
        return is_long or len(range.batches) >= _MOST_BATCHES or n_bytes >= _MOST_BYTES

    def _decode(self, range: _Range) -> tuple[_Range, Decoded | None]:
        """This runs in the pool's threads. None leaves the range to the track's own decoder."""
        try:
            return range, range.run_up and self._decode_in_bulk(range, range.run_up)
        except (av.FFmpegError, _MismatchError) as error:
            message = "%s: decoding one packet at a time from %.1f s: %s"
            logging.getLogger("whisper_gpu").debug(message, self._mixer.name, range.start, error)
            return range, None

    def _decode_in_bulk(self, range: _Range, run_up: Batch) -> Decoded:
        packets = [data for batch in range.batches for data in batch.data]
        n_channels, expected = max(self._layout.nb_channels, 1), range.stop - range.start
        format, size = frames.float_format(n_channels), PIECE_VALUES // n_channels
        blocks, seconds = [], 0.0
        for frame in bulk.decode(self._header, run_up.data[-BATCH_SIZE:], packets, format, size):
            # Matroska does not name the channels of raw samples, and FFmpeg then guesses.
            rate, layout = frame.sample_rate, self._layout if self._is_raw else frame.layout
            seconds += frame.samples / rate
            if seconds > expected + _MISMATCH:
                break
            blocks.append(frames.mixed(frame, layout, self._mixer))
        if not blocks or abs(seconds - expected) > _MISMATCH:
            raise _MismatchError(f"the stamps span {expected:.2f} s, and the sound does not")
        n_bytes, end = sum(map(len, packets)), range.batches[-1].end
        return Decoded(blocks, sum(map(len, blocks)), rate, layout, range.start, n_bytes, end)

    def _run_up(self, batch: Batch) -> None:
        self._decoder.flush_buffers()
        for data in batch.data[-BATCH_SIZE:]:
            with contextlib.suppress(av.FFmpegError):  # for lack of the packets before these
                self._decoder.decode(av.Packet(data))
