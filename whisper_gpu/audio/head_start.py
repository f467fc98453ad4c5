"""Decodes the start of a file while torch is imported and the model loads."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from whisper_gpu.audio.constants import SAMPLE_RATE
from whisper_gpu.audio.mixer import ALL_CHANNELS
from whisper_gpu.audio.ranges import read_ahead
from whisper_gpu.audio.sources import AudioSource, captured
from whisper_gpu.audio.stream import AudioStream
from whisper_gpu.audio.versions import VersionedPath

_MOST_SAMPLES = 3600 * SAMPLE_RATE  # that wait for the model: 230 MB
_RANGES = 6  # at once; more would take the GIL from the import, which is what the user waits for


class HeadStart(os.PathLike[str]):
    """The path of a regular file, which a thread starts to decode at once.

    It can be given wherever a path can. `open_stream` then goes on from where that thread has got.
    """

    def __init__(self, path: str, track: int | None) -> None:
        self._path, self._track = path, track
        self._source = captured(path)
        self._is_wanted, self._cancelled = threading.Event(), threading.Event()
        thread = ThreadPoolExecutor(1, "whisper-gpu-head-start")
        self._stream: Future[AudioStream] | None = thread.submit(self._decode)
        thread.shutdown(wait=False)

    def __fspath__(self) -> str:
        return self._path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cancelled.set()
        self._discard()

    def take(self, source: VersionedPath, track: int | None) -> AudioStream | None:
        """The stream, or its error. None if it has been taken, or is not of this source's bytes."""
        if (source, track) != (self._source, self._track):
            self._discard()
        stream = self._stop()
        return stream.result() if stream else None

    def _decode(self) -> AudioStream:
        read_ahead.set(_RANGES)
        stream = AudioStream(self._source, track=self._track, cancelled=self._cancelled)
        try:
            stream.decode_ahead(_MOST_SAMPLES, self._is_wanted)
        except BaseException:
            stream.close()
            raise
        return stream

    def _stop(self) -> Future[AudioStream] | None:
        self._is_wanted.set()
        stream, self._stream = self._stream, None
        return stream

    def _discard(self) -> None:
        if (stream := self._stop()) and not stream.exception():
            stream.result().close()


def open_stream(
    source: AudioSource,
    sample_rate: int | None,
    track: int | None,
    channels: slice,
    cancelled: threading.Event,
) -> AudioStream:
    """A new stream, unless the source had a head start."""
    if isinstance(source, VersionedPath) and isinstance(source.given, HeadStart):
        stream = source.given.take(source, track) if channels == ALL_CHANNELS else None
        if stream:
            return stream
    return AudioStream(source, sample_rate, track=track, channels=channels, cancelled=cancelled)
