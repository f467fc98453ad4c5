"""Every other format, and every doubtful file, through PyAV: in order, on the player's clock."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import av
import numpy as np
import soxr

from whisper_gpu.audio import endings, surround
from whisper_gpu.audio.clock import Clock, Timed
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import MOST_VALUES, Mixer
from whisper_gpu.audio.packets import Follower, Packets
from whisper_gpu.audio.parts import Part
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.audio.sizes import SLACK, id3_end

_BLOCK_SECONDS = 16
# Formats whose length is recorded, and not guessed from the bit rate.
_EXACT_LENGTH = frozenset({"ape", "asf", "avi", "flac", "matroska", "mov", "ogg", "tta", "wv"})
# These record the time at which the sound ends, and its start must be taken off to get a length.
_LENGTH_FROM_ZERO = frozenset({"asf", "matroska"})
_TRACK_END = re.compile(r"(\d\d):(\d\d):(\d\d\.\d+)")  # Matroska's tag, DURATION
# Bare frames with no times, where only the bytes lost to damage tell how long it lasts.
_BARE = frozenset({"aac", "ac3", "dts", "eac3", "loas", "mp3"})
# Samples with no header, which FFmpeg knows only by an ending such as .ul. It would accept any
# bytes under that name, and guess a rate of 44.1 kHz.
_RAW = frozenset({"alaw", "mulaw", "s8", "s16le", "u8", "u16le"})
# These formats name other files or addresses, which must never be opened. Allowing no protocol also
# stops any such format that is missing from this list.
_PLAYLISTS = frozenset({"concat", "dash", "hls", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub"})
_ONLY_THIS_FILE = {
    "format_whitelist": ",".join(av.formats_available - _PLAYLISTS),
    "protocol_whitelist": "none",
}
_PADDING_BYTES = 4096  # up to this many zeros after the last frame are padding, not damage
_JOIN_BYTES = 128  # up to this many between two frames are padding or an ID3v1 tag, not damage
# AMR stores a pause in frames of these types, comfort noise and no data, which FFmpeg refuses.
_AMR_PAUSES = {"amr_nb": (8, 9, 10, 11, 15), "amr_wb": (9, 15)}
_AMR_FRAMES_A_SECOND = 50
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
        self.is_surround = surround.is_surround(_channel_names(codec.layout))
        # These two are known once the last block is read.
        self.n_unread = 0  # bytes after the last packet, if nothing accounts for them
        self.is_cut = False  # it stops inside a packet
        self._lost: float | None = None  # seconds of damage since the last frame
        self._codec, self._first_rate = codec.codec.canonical_name, codec.sample_rate
        is_bounded = self.declared and self._format not in _BARE
        self._packets = Packets(container, self._track, self.declared if is_bounded else None)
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
        for (silence, *_), run in itertools.groupby(self.clock.place(self._frames()), _run_key):
            yield from _zeros(silence - n_silent)
            yield from self._convert(frame for _, frame in run)
            n_silent = silence
        if self._lost is not None and not self.is_cut:
            self._mixer.damage.add(self.clock.position, self._lost)

    def _frames(self) -> Iterator[Timed]:
        bare = Follower(self._file) if self._format in _BARE else None
        sizes = endings.FrameSizes(self._codec)
        n_bytes, seconds = 0, 0.0  # decoded so far
        end = 0  # of the last packet, in the file
        n_refused = 0  # packets since the last one that could be decoded
        for packet in self._packets:
            if packet is None:
                self._lose(0)
                continue
            data = bytes(packet)
            if bare and data and self._file.size - bare.end <= _PADDING_BYTES and not any(data):
                continue
            sizes.add(data)
            pace = seconds / n_bytes if n_bytes else 0.0  # seconds a byte
            if bare and (n_skipped := bare.skipped_before(data)) > _JOIN_BYTES and pace:
                self._lose(n_skipped * pace)
            end = bare.end if bare else max(end, (packet.pos or 0) + packet.size)
            try:
                frames = self._pause(data) or self._track.decode(packet)
            except av.FFmpegError:
                if not (data := data.lstrip(b"\0")).startswith(_TAGS):
                    self._lose(len(data) * pace)
                    n_refused += 1
                continue
            n_bytes += packet.size
            n_refused = 0 if data else n_refused  # an empty packet only drains the decoder
            for frame in frames:
                length = frame.samples / self._mixer.check_rate(frame.sample_rate)
                seconds += length
                # Where frames share one time, FFmpeg counts on from it at the stream's first rate.
                is_miscounted = packet.pos is None and frame.sample_rate != self._first_rate
                time = None if bare or is_miscounted else frame.time
                lost, self._lost = self._lost, None
                yield Timed(frame, length, time, lost, self._packets.picture)
        if not seconds and self._file.size > id3_end(self._file) + 8 * SLACK:
            raise self._mixer.error("none of its audio can be decoded; check that it plays")
        self._judge_ending(end, is_last_frame_partial=sizes.is_last_partial or n_refused == 1)

    def _lose(self, seconds: float) -> None:
        self._lost = (self._lost or 0.0) + seconds

    def _pause(self, data: bytes) -> list[av.AudioFrame]:
        """A frame of silence if the packet stands for one, and otherwise none."""
        if not data or data[0] >> 3 & 15 not in _AMR_PAUSES.get(self._codec, ()):
            return []
        samples = np.zeros((1, self._first_rate // _AMR_FRAMES_A_SECOND), np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.sample_rate = self._first_rate
        return [frame]

    def _judge_ending(self, end: int, is_last_frame_partial: bool) -> None:
        """Say whether the sound was meant to stop where it did, at the offset `end`."""
        packets = self._packets
        if self._format == "asf" and packets.picture > (self.declared or 0) - 1:
            self.declared = None  # it was the picture's length: ASF has one for all its streams
        if self.declared is None or self._format in _BARE:
            self.is_cut = (
                is_last_frame_partial
                or (packets.is_last_partial and self._format in ("avi", "flv"))
                or endings.stops_inside_packet(self._file, self._format)
            )
        if end and (self.declared is None or packets.gave_up):
            # A broadcast's picture goes on while its sound moves to a stream that is not read.
            others_end = 0 if self._format == "mpegts" else packets.others_end
            self.n_unread = self._file.size - max(end, others_end)

    def _convert(self, frames: Iterable[av.AudioFrame]) -> Blocks:
        """Frames of one format to blocks. They are joined first, to keep Python's share small."""
        joined, mixer = self._join(frames), self._mixer
        if (first := next(joined, None)) is None:
            return
        names, rate = _channel_names(first.layout), first.sample_rate
        floats = _as_floats(itertools.chain([first], joined), len(names))
        if mixer.takes_all_channels and surround.is_surround(names):
            channels = _resampled(map(mixer.marked, floats), rate, len(names))
            yield from surround.dialogue(channels, names, mixer)
        else:
            yield from _resampled(map(mixer.to_marked_mono, floats), rate, 1)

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


def _run_key(placed: tuple[float, av.AudioFrame]) -> tuple[int, int, str, str]:
    silence, frame = placed
    return round(silence * SAMPLE_RATE), frame.sample_rate, frame.layout.name, frame.format.name


def _channel_names(layout: av.AudioLayout) -> list[str]:
    return [channel.name for channel in layout.channels]


def _as_floats(frames: Iterable[av.AudioFrame], n_channels: int) -> Iterator[np.ndarray]:
    """Arrays of (samples, channels).

    Most decoders give stereo a channel at a time, which is also how it is mixed, so it stays so.
    """
    is_planar = n_channels <= 2
    to_float = av.AudioResampler(format="fltp" if is_planar else "flt")
    for frame in frames:
        for floats in to_float.resample(frame):
            values = floats.to_ndarray()
            yield values.T if is_planar else values.reshape(floats.samples, -1)


def _resampled(blocks: Iterable[np.ndarray], rate: int, n_channels: int) -> Blocks:
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, n_channels)
    block = np.empty(0, np.float32)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(block[:0], last=True)


def _zeros(n_samples: int) -> Blocks:
    size = _BLOCK_SECONDS * SAMPLE_RATE
    for start in range(0, n_samples, size):
        yield np.zeros(min(size, n_samples - start), np.float32)
