"""One track's packets, read on past damage, with an account of the rest of the file."""

import contextlib
import re
from collections.abc import Iterator
from typing import TypeAlias

import av
from av.container import InputContainer

from whisper_gpu.audio.encoded import LONGEST_MATCH, EncodedFile

AudioPacket: TypeAlias = "av.Packet[av.AudioStream]"
PacketOrLoss: TypeAlias = "AudioPacket | None"

_MAX_READ_ERRORS = 1000
_SKIP_SECONDS = 1  # past the place where a demuxer stopped
_EARLY_SECONDS = 0.1  # before a packet that is sought, so that rounding cannot miss it
# MP4 allows only a seek by time, and MP3 needs one to know where its last frame is to be trimmed.
_SOUGHT_BY_OFFSET = ("aac", "ogg")
_PADDING_BYTES = 4096  # up to this many zeros after the last frame are padding, not damage
_LONGEST_STILL = 10.0  # seconds that one video frame counts for, since its stamp may be wild too


class Packets:
    """Iterates over the track's packets, and gives None where some are lost."""

    def __init__(
        self, container: InputContainer, track: av.AudioStream, length: float | None
    ) -> None:
        """`length`, in seconds, is given if the file records it and can be sought in."""
        self._container, self._track, self._length = container, track, length
        self.gave_up = False
        self.n_seeks = 0  # each of which resets the track's decoder
        self.picture = 0.0  # seconds of video passed so far
        self.others_end = 0  # the offset in the file after the last packet of any other stream
        self.is_last_partial = False  # the demuxer could read only some of the last packet
        self._video = next(iter(container.streams.video), None)
        self._picture_time: int | None = None
        self._time: int | None = None  # the stamp of the last packet

    def __iter__(self) -> Iterator[PacketOrLoss]:
        """Reading starts again after an error, since a demuxer can often find its place."""
        offset = resumed_after = -1  # in the file
        for _ in range(_MAX_READ_ERRORS):
            try:
                for packet in self._demux():
                    if packet.pts is not None and packet.pos is not None:
                        if packet.pos <= resumed_after:
                            continue
                        self._time, offset = packet.pts, packet.pos
                    yield packet
                if self._time is None or offset == resumed_after or not self._seek_past(self._time):
                    return
                resumed_after = offset
            except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
                yield None
        self.gave_up = True

    def skip(self, seconds: float, offset: int) -> None:
        """Go on from at or before the packet at `offset`, which is `seconds` after the last one.

        If the seek fails, reading just goes on from where it was.
        """
        container, track, video = self._container, self._track, self._video
        with contextlib.suppress(av.FFmpegError):
            if container.format.name in _SOUGHT_BY_OFFSET:
                container.seek(offset, unsupported_byte_offset=True)
            elif self._time is not None and track.time_base and seconds > _EARLY_SECONDS:
                step = round((seconds - _EARLY_SECONDS) / track.time_base)
                container.seek(self._time + step, stream=track)
        if video and video.frames > 1 and video.duration and video.time_base:
            self.picture = min(self.picture + seconds, float(video.duration * video.time_base))
        self._picture_time = None
        self.n_seeks += 1

    def _demux(self) -> Iterator[AudioPacket]:
        track, video = self._track, self._video
        tick = float(video.time_base or 0) if video else 0.0  # seconds; a Fraction is slow to make
        for packet in self._container.demux():
            if size := packet.size:
                self.is_last_partial = packet.is_corrupt
            if (stream := packet.stream) is track:
                yield packet  # type: ignore[misc]
                continue
            self.others_end = max(self.others_end, (packet.pos or 0) + size)
            if stream is video and (time := packet.pts) is not None:
                self._count_picture(time, tick)

    def _count_picture(self, time: int, time_base: float) -> None:
        step = 0.0 if self._picture_time is None else (time - self._picture_time) * time_base
        # Frames are stored out of order, so a short step back is taken off again.
        self.picture += min(step, _LONGEST_STILL) if step > -_LONGEST_STILL else 0.0
        self._picture_time = time

    def _seek_past(self, time: int) -> bool:
        """Some demuxers take damage for the end. False if it is the end, or there is no way on."""
        track = self._track
        if not (self._length and track.time_base):
            return False
        target = time + round(_SKIP_SECONDS / track.time_base)
        if (target - (track.start_time or 0)) * track.time_base > self._length - _SKIP_SECONDS:
            return False
        try:
            self._container.seek(target, stream=track, backward=False, any_frame=True)
        except av.FFmpegError:
            return False
        self._picture_time = None
        self.n_seeks += 1
        return True


class Follower:
    """Finds bare frames in their file. FFmpeg passes over junk without counting it."""

    def __init__(self, file: EncodedFile) -> None:
        self._file, self._handle = file, file.open()
        self.end = 0  # the offset after the last packet

    def move_to(self, end: int) -> None:
        self.end = self._handle.seek(end)

    def is_padding(self, data: bytes) -> bool:
        return bool(data) and self._file.size - self.end <= _PADDING_BYTES and not any(data)

    def skipped_before(self, data: bytes) -> int:
        """Bytes since the last packet, with any zeros that the decoder will skip in this one."""
        expected = start = self.end
        if self._handle.read(len(data)) == data:
            self.end += len(data)
        else:
            found = self._file.find(re.compile(re.escape(data[:LONGEST_MATCH])), expected)
            self.end = self._handle.seek(self._file.size if found is None else found + len(data))
            start = found or expected
        return start - expected + len(data) - len(data.lstrip(b"\0"))
