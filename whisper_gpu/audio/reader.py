"""One part of a file, through the decoder that suits it, with a check that all of it came out."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from whisper_gpu.audio import ranges, sndfile
from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import Mixer
from whisper_gpu.audio.parts import Part
from whisper_gpu.audio.ranges import Blocks, decode_ranges

if TYPE_CHECKING:
    from whisper_gpu.audio.ffmpeg import Container

_TOLERATED = 1.0  # seconds by which a declared length may be too long
_OGG_PACKET = 0.02  # seconds, by which two decoders may differ on a length
_TRAILER = 0.1  # the share of a file that an index and tags may take up after its sound


class Reader:
    def __init__(self, part: Part, mixer: Mixer, track: int | None, resources: ExitStack) -> None:
        self._part, self._mixer, self._track, self._resources = part, mixer, track, resources
        self._container: Container | None = None
        self._is_ogg = part.file.read(0, 4) == b"OggS"
        self.duration: float | None  # seconds; an estimate
        self.declared: float | None  # seconds, where the file records them
        seekable = sndfile.probe(part.file, mixer)
        # Only FFmpeg says which channel is which.
        is_mix_of_many = seekable and seekable.n_channels > 2 and mixer.takes_all_channels
        container = self._open_container() if is_mix_of_many or not seekable else None
        self._seekable = None if container and container.is_surround else seekable
        if seekable := self._seekable:
            self._container = None
            mixer.check_track(track, 1)
            self.duration = self.declared = seekable.n_frames / seekable.rate
            self.n_channels = seekable.n_channels
        else:
            assert container
            self.duration, self.declared = container.duration, container.declared
            self.n_channels = container.n_channels

    def blocks(self) -> Blocks:
        if self._seekable and self._is_ogg and (self.duration or 0) > ranges.RANGE_SECONDS:
            # libsndfile seeks by the pages' times, which are often rounded, and its Opus decoder
            # never falls back into step with one that has read from the start.
            blocks = self._read_with_ffmpeg(self._seekable, 0)
        elif self._seekable:
            blocks = self._read_seekable(self._seekable)
        else:
            assert self._container
            blocks = self._container.blocks()
        self._resources.callback(blocks.close)
        n_samples = 0
        for block in blocks:
            n_samples += len(block)
            yield block
        self._check_length(n_samples / SAMPLE_RATE)
        self._mixer.position += n_samples / SAMPLE_RATE

    def _open_container(self) -> "Container":
        from whisper_gpu.audio.ffmpeg import Container  # PyAV is slow to import

        self._container = Container(self._part, self._mixer, self._track, self._resources)
        return self._container

    def _read_seekable(self, seekable: sndfile.Seekable) -> Blocks:
        n_done = 0
        try:
            for block in decode_ranges(seekable.read, seekable.n_frames, seekable.rate):
                n_done += len(block)
                yield block
        except sndfile.DamageError:
            yield from self._read_with_ffmpeg(seekable, n_done)

    def _read_with_ffmpeg(self, seekable: sndfile.Seekable, n_done: int) -> Blocks:
        """FFmpeg gets past damage, but cannot seek exactly: `n_done` samples are dropped."""
        place = self._mixer.position + n_done / SAMPLE_RATE
        container = self._open_container()
        container.clock.expect_damage()
        n_samples = 0
        for block in container.blocks():
            yield block[max(n_done - n_samples, 0) :]
            n_samples += len(block)
        # FFmpeg drops any Ogg page that fails its checksum, so if it found all the sound, there was
        # no damage. libsndfile also refuses pages whose times are a little off.
        seconds = seekable.n_frames / seekable.rate
        is_whole = self._is_ogg and n_samples / SAMPLE_RATE > seconds - _OGG_PACKET
        if not (is_whole or self._mixer.warnings or self._part.n_missing):
            self._mixer.warn(f"the file is damaged: some sound after {place:.1f} s may be lost")

    def _check_length(self, seconds: float) -> None:
        size, n_missing = self._part.file.size, self._part.n_missing
        end = self._mixer.position + seconds
        container = self._container
        declared = container.declared if container and not self._seekable else self.declared
        short = (declared or 0) - seconds
        if container:
            short = 0 if container.clock.has_jumped else short - container.clock.jitter
        if n_missing or (container and container.is_cut):
            short = max(short, seconds * n_missing / size)
            more = f", and its header promises about {short:.1f} s more" * (short > _TOLERATED)
            self._mixer.warn(f"the file is cut short at {end:.1f} s{more}")
        elif short > _TOLERATED:
            self._mixer.warn(f"only {seconds:.1f} s of the file's {declared:.1f} s could be read")
        elif container:
            share = container.n_unread / size
            if share > _TRAILER and share * seconds > _TOLERATED:
                self._mixer.warn(
                    f"the sound ends at {end:.1f} s, with {share:.0%} of the file left"
                )
