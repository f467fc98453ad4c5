"""Every other format, and every doubtful file, through PyAV: in order, on the player's clock."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import av
import numpy as np
import soxr

from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import DAMAGED, Mixer
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.audio.sources import EncodedFile
from whisper_gpu.audio.wav import outruns_header

_BLOCK_SECONDS = 16
# A jump in the packets' times between these, in seconds, is silence. A shorter one is jitter, and
# a longer one is a clock that was reset.
_MIN_GAP, _MAX_GAP = 0.2, 3600.0
# Formats whose length is recorded, and not guessed from the bit rate.
_EXACT_LENGTH = frozenset({"asf", "flac", "matroska", "mov", "ogg"})
_MAX_READ_ERRORS = 1000
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_PYAV_MAJOR = int(av.__version__.partition(".")[0])
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_MAJOR < 19 else {}
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # left between joined MP3s, and not damage


class Container:
    def __init__(
        self, file: EncodedFile, mixer: Mixer, track: int | None, resources: ExitStack
    ) -> None:
        self._mixer = mixer
        # With no protocol allowed, a playlist cannot open the files or addresses that it names.
        options = {"protocol_whitelist": "none"}
        if outruns_header(file):
            options["ignore_length"] = "1"
        handle = resources.enter_context(file.open())
        try:
            container = av.open(handle, "r", container_options=options, **_ANY_TAGS)
        except (av.FFmpegError, OSError) as error:
            raise mixer.error(
                "it is not audio or video in a known format, or its header is damaged; "
                "check that it plays"
            ) from error
        self._container = resources.enter_context(container)
        self._track = self._choose_track(track)
        self.n_channels = max(self._track.channels, 1)
        self.duration = container.duration / av.time_base if container.duration else None

    def _choose_track(self, number: int | None) -> av.AudioStream:
        tracks = self._container.streams.audio
        if not tracks:
            raise self._mixer.error("it has no audio track; give a file with sound")
        defaults = [track for track in tracks if track.disposition & av.stream.Disposition.default]
        self._mixer.check_track(number, len(tracks))
        track = (defaults or tracks)[0] if number is None else tracks[number]
        if track.codec_context is None:
            raise self._mixer.error("its audio codec is unknown; convert it to WAV or FLAC")
        if len(tracks) > 1 and number is None:
            self._mixer.notes.add(
                f"there are {len(tracks)} audio tracks, and the default, track "
                f"{tracks.index(track)}, was used: audio_track chooses another"
            )
        return track

    def blocks(self) -> Blocks:
        n_samples = n_silent = n_missing = 0
        # A run ends at a gap, and where a splice changes the rate or the channels.
        for (silence, *_), run in itertools.groupby(self._timed_frames(), key=_run_key):
            n_missing += silence - n_silent if n_samples else 0  # a late start is not a loss
            sound = self._convert(frame for _, frame in run)
            for block in itertools.chain(_zeros(silence - n_silent), sound):
                n_samples += len(block)
                yield block
            n_silent = silence
        if n_missing:
            self._mixer.warn(
                f"holes in the audio, {n_missing / SAMPLE_RATE:.1f} s in all, are silent"
            )
        self._check_length(n_samples / SAMPLE_RATE)

    def _packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        """Reading starts again after an error, since a demuxer can often find its place."""
        for _ in range(_MAX_READ_ERRORS):
            try:
                yield from self._container.demux(self._track)
                return
            except (av.FFmpegError, IndexError):  # IndexError: damage that looks like a new stream
                self._mixer.warn(DAMAGED)
        self._mixer.warn("the file could not be read to its end")

    def _frames(self) -> Iterator[av.AudioFrame]:
        n_frames = n_damaged = 0
        for packet in self._packets():
            try:
                frames = self._track.decode(packet)
            except av.FFmpegError:
                n_damaged += not bytes(packet).lstrip(b"\0").startswith(_TAGS)
                continue
            n_frames += len(frames)
            yield from frames
        if not n_frames and (n_damaged or DAMAGED in self._mixer.warnings):
            raise self._mixer.error("none of its audio can be decoded; check that it plays")
        if n_damaged:
            self._mixer.warn(f"{n_damaged} of {n_damaged + n_frames} audio packets are damaged")

    def _timed_frames(self) -> Iterator[tuple[int, av.AudioFrame]]:
        """Each frame, with the total of silent samples that belong before it."""
        clock = (self._container.start_time or 0) / av.time_base
        silence = 0
        for frame in self._frames():
            gap = 0.0 if frame.time is None else frame.time - clock
            if abs(gap) > _MIN_GAP:
                clock += gap
                silence += round(gap * SAMPLE_RATE) if 0 < gap < _MAX_GAP else 0
            clock += frame.samples / self._mixer.check_rate(frame.sample_rate)
            yield silence, frame

    def _convert(self, frames: Iterable[av.AudioFrame]) -> Blocks:
        """Frames of one format to blocks. They are joined first, to keep Python's share small."""
        to_float = av.AudioResampler(format="flt")
        resampler = None
        for joined in _join(frames):
            resampler = resampler or soxr.ResampleStream(joined.sample_rate, SAMPLE_RATE, 1)
            for floats in to_float.resample(joined):
                interleaved = floats.to_ndarray().reshape(floats.samples, -1)
                yield resampler.resample_chunk(self._mixer.to_mono(interleaved))
        if resampler:
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    def _check_length(self, seconds: float) -> None:
        formats = self._container.format.name.split(",")
        # An MP3's optional header gives both its length and the delay before its first sample.
        if _EXACT_LENGTH.isdisjoint(formats) and not ("mp3" in formats and self._track.start_time):
            return
        if self._track.duration and self._track.time_base:
            declared = float(self._track.duration * self._track.time_base)
        elif self.duration and len(self._container.streams) == 1:
            declared = self.duration
        else:
            return  # the picture may outlast the sound
        if seconds < declared - 1:
            self._mixer.warn(f"only {seconds:.1f} s of the file's {declared:.1f} s could be read")


def _run_key(timed: tuple[int, av.AudioFrame]) -> tuple[int, int, str, str]:
    silence, frame = timed
    return silence, frame.sample_rate, frame.layout.name, frame.format.name


def _join(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # or the queue would insist on unbroken times
        queue.write(frame)
        if queue.samples >= _BLOCK_SECONDS * frame.sample_rate and (joined := queue.read()):
            yield joined
    if joined := queue.read():
        yield joined


def _zeros(n_samples: int) -> Blocks:
    size = _BLOCK_SECONDS * SAMPLE_RATE
    for start in range(0, n_samples, size):
        yield np.zeros(min(size, n_samples - start), np.float32)
