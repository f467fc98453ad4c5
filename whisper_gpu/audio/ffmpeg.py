"""Every other format, and every doubtful file, through PyAV: in order, on the player's clock."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import av
import numpy as np
import soxr

from whisper_gpu.audio.clock import Clock
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.encoded import LONGEST_MATCH, EncodedFile
from whisper_gpu.audio.mixer import MOST_VALUES, Mixer
from whisper_gpu.audio.parts import Part
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.audio.sizes import SLACK, id3_end

_BLOCK_SECONDS = 16
# Formats whose length is recorded, and not guessed from the bit rate.
_EXACT_LENGTH = frozenset({"ape", "asf", "avi", "flac", "matroska", "mov", "ogg", "tta", "wv"})
# These record where the sound ends, on a clock that need not start at zero.
_LENGTH_FROM_ZERO = frozenset({"asf", "matroska"})
_TRACK_END = re.compile(r"(\d\d):(\d\d):(\d\d\.\d+)")  # Matroska's tag, DURATION
# Bare frames with no times, where only the bytes lost to damage tell how long it lasts.
_BARE = frozenset({"aac", "ac3", "dts", "eac3", "loas", "mp3"})
# Known only by an ending, such as .ul. FFmpeg would take any bytes for them, at 44.1 kHz.
_RAW = frozenset({"alaw", "mulaw", "s8", "s16le", "u8", "u16le"})
# These name other files or addresses. With no protocol allowed, nor can any that is not listed.
_PLAYLISTS = frozenset({"concat", "dash", "hls", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub"})
_ONLY_THIS_FILE = {
    "format_whitelist": ",".join(av.formats_available - _PLAYLISTS),
    "protocol_whitelist": "none",
}
_JOIN_BYTES = 128  # so few between two frames are padding, or an old tag
_MAX_READ_ERRORS = 1000
_SKIP_SECONDS = 1
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_PYAV_MAJOR = int(av.__version__.partition(".")[0])
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_MAJOR < 19 else {}
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")  # left between joined MP3s, and not damage


class Container:
    def __init__(self, part: Part, mixer: Mixer, track: int | None, resources: ExitStack) -> None:
        self._file, self._mixer = part.file, mixer
        handle = resources.enter_context(part.file.open())
        try:
            container = av.open(handle, "r", container_options=dict(_ONLY_THIS_FILE), **_ANY_TAGS)
        except (av.FFmpegError, OSError) as error:
            raise mixer.error(
                "it is cut short, and lacks its index; copy it again, or repair it"
                if part.n_missing
                else "it is not audio or video in a known format, or its header is damaged; "
                "check that it plays"
            ) from error
        self._container = resources.enter_context(container)
        self._format = container.format.name.partition(",")[0]
        if self._format in _RAW:
            raise mixer.error("it has no header to give its sample rate; convert it to WAV")
        self._track = self._choose_track(track)
        codec = self._track.codec_context
        mixer.check_rate(codec.sample_rate or SAMPLE_RATE)  # some codecs tell it only later
        self.n_channels = mixer.check_channels(max(codec.layout.nb_channels, 1))
        self.duration = container.duration / av.time_base if container.duration else None
        start = (container.start_time or 0) / av.time_base
        self.declared = None if part.is_unfinished else self._declared_length()
        if self.declared and self._format in _LENGTH_FROM_ZERO:
            self.declared = max(self.declared - start, 0.0)
        self.n_unread = 0  # bytes after the last audio packet, if nothing accounts for them
        self._gave_up = False
        self._first_rate = codec.sample_rate
        is_bounded = self.declared and self._format not in _BARE
        self.clock = Clock(mixer, start, self.duration if is_bounded else None)

    def _choose_track(self, number: int | None) -> av.AudioStream:
        tracks = self._container.streams.audio
        if not tracks:
            raise self._mixer.error("it has no audio track; give a file with sound")
        self._mixer.check_track(number, len(tracks))
        defaults = [track for track in tracks if track.disposition & av.stream.Disposition.default]
        track = (defaults or tracks)[0] if number is None else tracks[number]
        if track.codec_context is None:
            raise self._mixer.error("its audio codec is unknown; convert it to WAV or FLAC")
        if len(tracks) > 1 and number is None:
            self._mixer.notes.add(
                f"there are {len(tracks)} audio tracks, and the default, track "
                f"{tracks.index(track)}, was used: audio_track chooses another"
            )
        return track

    def _declared_length(self) -> float | None:
        """Of the track in seconds, if the file records it."""
        track = self._track
        # An MP3's optional header gives both its length and the delay before its first sample.
        if self._format not in _EXACT_LENGTH and not (self._format == "mp3" and track.start_time):
            return None
        if track.duration and track.time_base:
            return float(track.duration * track.time_base)
        if len(self._container.streams) == 1:
            return self.duration
        # The picture, or another track, may outlast the sound.
        if self.duration and (end := _TRACK_END.fullmatch(track.metadata.get("DURATION", ""))):
            return min(3600 * int(end[1]) + 60 * int(end[2]) + float(end[3]), self.duration)
        return None

    def blocks(self) -> Blocks:
        n_silent = 0
        # A run ends at a gap, and where a splice changes the rate or the channels.
        for (silence, *_), run in itertools.groupby(self._frames(), key=self._run_key):
            yield from _zeros(silence - n_silent)
            yield from self._convert(run)
            n_silent = silence

    def _run_key(self, frame: av.AudioFrame) -> tuple[int, int, str, str]:
        silence = round(self.clock.silence * SAMPLE_RATE)
        return silence, frame.sample_rate, frame.layout.name, frame.format.name

    def _packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        """Reading starts again after an error, since a demuxer can often find its place."""
        latest, place, resumed_after = (
            None,
            -1,
            -1,
        )  # the last packet's time, and offsets in the file
        for _ in range(_MAX_READ_ERRORS):
            try:
                for packet in self._container.demux(self._track):
                    if packet.pts is not None and packet.pos is not None:
                        if packet.pos <= resumed_after:
                            continue
                        latest, place = packet.pts, packet.pos
                    yield packet
                if latest is None or place == resumed_after or not self._seek_past(latest):
                    return
                resumed_after = place
            except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
                self.clock.lose(0)
        self._gave_up = True

    def _seek_past(self, time: int) -> bool:
        """Some demuxers take damage for the end. False if it is the end, or there is no way on."""
        track = self._track
        if not (self.declared and track.time_base) or self._format in _BARE:
            return False
        target = time + round(_SKIP_SECONDS / track.time_base)
        if (target - (track.start_time or 0)) * track.time_base > self.declared - _SKIP_SECONDS:
            return False
        try:
            self._container.seek(target, stream=track, backward=False, any_frame=True)
        except av.FFmpegError:
            return False
        return True

    def _frames(self) -> Iterator[av.AudioFrame]:
        clock = self.clock
        bare = _Follower(self._file) if self._format in _BARE else None
        n_bytes, seconds = 0, 0.0  # decoded so far
        end = 0  # of the last packet, in the file
        for packet in self._packets():
            pace = seconds / n_bytes if n_bytes else 0.0  # seconds a byte
            if bare and (n_skipped := bare.skipped_before(bytes(packet))) > _JOIN_BYTES and pace:
                clock.lose(n_skipped * pace)
            end = bare.end if bare else max(end, (packet.pos or 0) + packet.size)
            try:
                frames = self._track.decode(packet)
            except av.FFmpegError:
                if not (data := bytes(packet).lstrip(b"\0")).startswith(_TAGS):
                    clock.lose(len(data) * pace)
                continue
            n_bytes += packet.size
            for frame in frames:
                length = frame.samples / self._mixer.check_rate(frame.sample_rate)
                seconds += length
                # Where frames share one time, FFmpeg counts on from it at the stream's first rate.
                is_miscounted = packet.pos is None and frame.sample_rate != self._first_rate
                clock.tick(None if bare or is_miscounted else frame.time, length)
                yield frame
        clock.finish()
        if not seconds and self._file.size > id3_end(self._file) + 8 * SLACK:
            raise self._mixer.error("none of its audio can be decoded; check that it plays")
        if end and (self.declared is None or self._gave_up):
            self.n_unread = self._file.size - end

    def _convert(self, frames: Iterable[av.AudioFrame]) -> Blocks:
        """Frames of one format to blocks. They are joined first, to keep Python's share small."""
        to_float = av.AudioResampler(format="flt")
        resampler = None
        for joined in self._join(frames):
            resampler = resampler or soxr.ResampleStream(joined.sample_rate, SAMPLE_RATE, 1)
            for floats in to_float.resample(joined):
                interleaved = floats.to_ndarray().reshape(floats.samples, -1)
                yield resampler.resample_chunk(self._mixer.to_marked_mono(interleaved))
        if resampler:
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    def _join(self, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        queue, size = av.AudioFifo(), 0
        for frame in frames:
            size = size or min(
                _BLOCK_SECONDS * frame.sample_rate,
                MOST_VALUES // self._mixer.check_channels(frame.layout.nb_channels),
            )
            frame.pts = None  # or the queue would insist on unbroken times
            queue.write(frame)
            if queue.samples >= size and (joined := queue.read()):
                yield joined
        if joined := queue.read():
            yield joined


class _Follower:
    """Finds bare frames in their file. FFmpeg passes over junk without counting it."""

    def __init__(self, file: EncodedFile) -> None:
        self._file, self._handle = file, file.open()

    @property
    def end(self) -> int:
        return self._handle.tell()

    def skipped_before(self, data: bytes) -> int:
        """Bytes since the last packet, with any zeros that the decoder will skip in this one."""
        expected = start = self.end
        if self._handle.read(len(data)) != data:
            found = self._file.find(re.compile(re.escape(data[:LONGEST_MATCH])), expected)
            self._handle.seek(self._file.size if found is None else found + len(data))
            start = found or expected
        return start - expected + len(data) - len(data.lstrip(b"\0"))


def _zeros(n_samples: int) -> Blocks:
    size = _BLOCK_SECONDS * SAMPLE_RATE
    for start in range(0, n_samples, size):
        yield np.zeros(min(size, n_samples - start), np.float32)
