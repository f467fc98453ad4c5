"""A recording as the model hears it, in a form that browsers play and seek in exactly.

A browser that is given the user's file guesses its way through a variable-bit-rate MP3, picks a
track of its own, stops at damage, and does not know many codecs. This copy comes from the decoder
that feeds the model, so it has the transcript's track and the transcript's clock.
"""

from collections.abc import Generator

import av

from whisper_gpu.audio import SAMPLE_RATE, AudioStream
from whisper_gpu.errors import AudioError, TooLongError

_BIT_RATE = 32_000  # bits a second, or 15 MB an hour
_OPUS = {"compression_level": "0"}  # five times as fast as the default


def write_playable(
    source: str, track: int | None, target: str, max_seconds: float
) -> Generator[float, None, None]:
    """Write Opus in WebM, and yield the seconds written after each block."""
    with AudioStream(source, track=track) as audio, av.open(target, "w", "webm") as container:
        stream = container.add_stream(
            "libopus", SAMPLE_RATE, _OPUS, layout="mono", format="flt", bit_rate=_BIT_RATE
        )
        n_samples = 0
        for block in filter(len, audio.blocks()):
            frame = av.AudioFrame.from_ndarray(block[None].clip(-1, 1), "flt", "mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, n_samples
            n_samples += len(block)
            if max(audio.least_duration, n_samples / SAMPLE_RATE) > max_seconds:
                raise TooLongError(f"{source} is longer than {max_seconds:g} s")
            container.mux(stream.encode(frame))
            yield n_samples / SAMPLE_RATE
        if not n_samples:
            raise AudioError(f"cannot play {source}: it holds no sound")
        container.mux(stream.encode(None))
