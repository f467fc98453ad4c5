"""PCM that any thread feeds in, waiting as 16 kHz mono samples until the engine takes them."""

import asyncio
import re
import threading
from collections import deque
from typing import TypeAlias

import numpy as np
import soxr
import torch

from whisper_gpu.audio import ALL_CHANNELS, SAMPLE_RATE
from whisper_gpu.audio.mixer import Mixer
from whisper_gpu.audio.sources import MAX_ARRAY_CHANNELS, as_floats, as_frames
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.errors import OptionError

from .wakeup import Wakeup

Pcm: TypeAlias = bytes | bytearray | memoryview | np.ndarray | torch.Tensor

_SAMPLE = np.dtype("<i2")
# WAV, Ogg, FLAC, AIFF, WebM, tagged MP3 and MP4. An MP3 without tags looks like quiet PCM.
_FILE_HEADER = re.compile(rb"RIFF|OggS|fLaC|FORM|\x1aE\xdf\xa3|ID3[\x02-\x04]|....ftyp", re.DOTALL)
_HEAD_BYTES = 8


class Inbox:
    def __init__(self, sample_rate: int, channels: int) -> None:
        if channels not in range(1, MAX_ARRAY_CHANNELS + 1):
            raise OptionError(
                f"channels cannot be {channels!r}: give a whole number from 1 to "
                f"{MAX_ARRAY_CHANNELS}"
            )
        self._channels = int(channels)
        self._mixer = Mixer("the live audio", ALL_CHANNELS)
        self._resampler = soxr.ResampleStream(self._mixer.check_rate(sample_rate), SAMPLE_RATE, 1)
        self._head = b""  # the stream's first bytes
        self._partial = b""  # the bytes of a frame that is not yet whole
        self._feeding = threading.Lock()  # held while converting, which the engine never waits for
        self._lock = threading.Lock()
        self._blocks: deque[np.ndarray] = deque()
        self._n_waiting = 0  # samples
        self._has_ended = False
        self._wakeup = Wakeup()

    @property
    def seconds(self) -> float:
        return self._n_waiting / SAMPLE_RATE

    @property
    def warnings(self) -> list[str]:
        return sorted(self._mixer.warnings)

    def feed(self, pcm: Pcm) -> None:
        with self._feeding:
            if self._has_ended:
                raise self._mixer.error("it has been ended; start another stream")
            if len(frames := self._frames(pcm)):
                mono = np.ascontiguousarray(self._mixer.to_mono(as_floats(frames)))
                self._put(self._resampler.resample_chunk(mono), last=False)

    def end(self) -> None:
        with self._feeding:
            if not self._has_ended:
                if self._partial:
                    self._mixer.warn("the audio ends inside a sample: is it 16-bit PCM?")
                rest = self._resampler.resample_chunk(np.empty(0, np.float32), last=True)
                self._put(rest, last=True)
                del self._resampler  # or soxr reports a leak at exit, if a daemon thread fed it

    async def take(self, limit: int) -> tuple[np.ndarray, bool]:
        """Wait for samples, and say whether they are the last. If not, they are whole chunks."""
        with self._lock:
            arrival = self._wakeup.wait(is_ready=self._is_ready())
        if not arrival.done():
            await asyncio.wrap_future(arrival)
        with self._lock:
            last = self._has_ended and self._n_waiting <= limit
            missing = self._n_waiting if last else min(self._n_waiting, limit) // CHUNK * CHUNK
            self._n_waiting -= missing
            parts = [np.empty(0, np.float32)]
            while missing:
                block = self._blocks.popleft()
                if len(block) > missing:
                    self._blocks.appendleft(block[missing:])
                parts.append(block[:missing])
                missing -= len(parts[-1])
        return np.concatenate(parts), last

    def _is_ready(self) -> bool:
        return self._has_ended or self._n_waiting >= CHUNK

    def _put(self, samples: np.ndarray, *, last: bool) -> None:
        with self._lock:
            self._blocks.append(samples)
            self._n_waiting += len(samples)
            self._has_ended = last
            if self._is_ready():
                self._wakeup.notify()

    def _frames(self, pcm: Pcm) -> np.ndarray:
        """(frames, channels)."""
        if isinstance(pcm, bytes | bytearray | memoryview):
            return self._unpack(bytes(pcm))
        if not isinstance(pcm, np.ndarray | torch.Tensor):
            raise self._mixer.error(
                f"it is of type {type(pcm).__name__}; give 16-bit PCM bytes or an array"
            )
        frames = as_frames(pcm.reshape(-1))  # a block may be too short to show its layout
        if pcm.shape[1:] != (self._channels,) and (pcm.ndim, self._channels) != (1, 1):
            raise self._mixer.error(
                f"an array of shape {tuple(pcm.shape)} is not (samples, {self._channels}); "
                "transpose it, or set channels"
            )
        return frames.reshape(-1, self._channels)

    def _unpack(self, data: bytes) -> np.ndarray:
        self._head += data[: _HEAD_BYTES - len(self._head)]
        if _FILE_HEADER.match(self._head):
            raise self._mixer.error(
                "it starts with a file's header; give raw 16-bit PCM, as `ffmpeg -f s16le` writes"
            )
        data = self._partial + data
        whole = len(data) - len(data) % (self._channels * _SAMPLE.itemsize)
        self._partial = data[whole:]
        return np.frombuffer(data[:whole], _SAMPLE).reshape(-1, self._channels)
