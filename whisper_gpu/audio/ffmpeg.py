"""Every other format, and every doubtful file, through PyAV and on the player's clock."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import av
import numpy as np

from whisper_gpu.audio import bare, bulk, endings, frames, mp4, ogg, ranges
from whisper_gpu.audio.batches import Listing, demuxed, listed
from whisper_gpu.audio.clock import Clock, Timed
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.frames import Decoded, Frame
from whisper_gpu.audio.mixer import Mixer, is_surround
from whisper_gpu.audio.packets import Follower, PacketOrLoss, Packets
from whisper_gpu.audio.parts import Part
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.audio.sizes import SLACK, id3_end
from whisper_gpu.audio.splitter import Splitter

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
_READ_BYTES = 1 << 18  # FFmpeg must take the GIL for each read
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
        self._file, self._mixer, self._resources = part.file, mixer, resources
        handle = resources.enter_context(part.file.open())
        try:
            container = av.open(
                handle,
                "r",
                container_options=dict(_ONLY_THIS_FILE),
                buffer_size=_READ_BYTES,
                **_ANY_TAGS,
            )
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
        self.is_surround = is_surround(frames.channel_names(codec.layout))
        # These two are known once the last block is read.
        self.n_unread = 0  # bytes after the last packet, if nothing accounts for them
        self.is_cut = False  # it stops inside a packet
        self._lost: float | None = None  # seconds of damage since the last frame
        self._n_bytes, self._seconds = 0, 0.0  # decoded so far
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
        yield from frames.to_blocks(self.clock.place(self._frames()), self._mixer)
        if self._lost is not None and not self.is_cut:
            self._mixer.damage.add(self.clock.position, self._lost)

    def _split(self) -> Iterable["Decoded | PacketOrLoss"]:
        """The track's packets, with as many of them as can be already decoded in other threads."""
        track, packets = self._track, self._packets
        is_short = self.duration and self.duration < ranges.RANGE_SECONDS
        if is_short or not (track.time_base and (header := bulk.header_for(track))):
            return packets
        listings = self._list()
        found = listed(listings, packets) if listings else demuxed(packets, float(track.time_base))
        split = Splitter(track, header, self._mixer).split(found, packets)
        return self._resources.enter_context(closing(split))

    def _list(self) -> Iterator[Listing] | None:
        """The track's packets, if they can be found without the demuxer."""
        match self._format:
            case "mp3":
                return bare.list_mp3(self._file, self.declared)
            case "aac":
                return bare.list_aac(self._file)
            case "mov":
                return mp4.list_mp4(self._file, self._track)
            case "ogg":
                return ogg.list_ogg(self._file, self._track)
        return None

    def _frames(self) -> Iterator[Timed]:
        follower = Follower(self._file) if self._format in _BARE else None
        sizes = endings.FrameSizes(self._codec)
        end = 0  # of the last packet, in the file
        n_refused = 0  # packets since the last one that could be decoded
        for packet in self._split():
            if packet is None:
                self._lose(0)
                continue
            if isinstance(packet, Decoded):
                if follower and packet.end:
                    follower.move_to(packet.end)
                self._n_bytes += packet.n_bytes
                yield self._timed(packet, has_time=not follower)
                continue
            data = bytes(packet)
            if follower and follower.is_padding(data):
                continue
            sizes.add(data)
            pace = self._seconds / self._n_bytes if self._n_bytes else 0.0  # seconds a byte
            if follower and (n_skipped := follower.skipped_before(data)) > _JOIN_BYTES and pace:
                self._lose(n_skipped * pace)
            end = follower.end if follower else max(end, (packet.pos or 0) + packet.size)
            try:
                decoded = self._pause(data) or self._track.decode(packet)
            except av.FFmpegError:
                if not (data := data.lstrip(b"\0")).startswith(_TAGS):
                    self._lose(len(data) * pace)
                    n_refused += 1
                continue
            self._n_bytes += packet.size
            n_refused = 0 if data else n_refused  # an empty packet only drains the decoder
            for frame in decoded:
                # Where frames share one time, FFmpeg counts on from it at the stream's first rate.
                is_miscounted = packet.pos is None and frame.sample_rate != self._first_rate
                yield self._timed(frame, has_time=not (follower or is_miscounted))
        if not self._seconds and self._file.size > id3_end(self._file) + 8 * SLACK:
            raise self._mixer.error("none of its audio can be decoded; check that it plays")
        self._judge_ending(end, is_last_frame_partial=sizes.is_last_partial or n_refused == 1)

    def _timed(self, frame: Frame, has_time: bool) -> Timed:
        length = frame.samples / self._mixer.check_rate(frame.sample_rate)
        self._seconds += length
        lost, self._lost = self._lost, None
        return Timed(frame, length, frame.time if has_time else None, lost, self._packets.picture)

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
