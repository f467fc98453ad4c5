"""Files of every kind, made from samples, and checks on what is read from them."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile
import soxr

from tests.transcription.material import seconds
from whisper_gpu.audio import SAMPLE_RATE, open_audio

HURRY = {"aac": {"aac_coder": "fast"}, "libopus": {"compression_level": "0"}}


class Pipe(io.RawIOBase):
    """A writer cannot go back in it to fill in sizes."""

    def __init__(self):
        self.data = b""

    def writable(self):
        return True

    def write(self, data):
        self.data += data
        return len(data)

    def getvalue(self):
        return self.data


def save(audio, format="WAV", subtype=None, rate=SAMPLE_RATE):
    file = io.BytesIO()
    soundfile.write(file, audio, rate, subtype, format=format)
    return file.getvalue()


def encode(pieces, format, codec, rate=SAMPLE_RATE, layout="mono", options=None, **more):
    """`pieces` maps start times, in seconds, to samples."""
    return mux([pieces], format, codec, rate, layout, options, **more)


def mux(
    tracks, format, codec, rate=SAMPLE_RATE, layout="mono", options=None, *,
    default=None, picture=0, piped=False, settings=None,
):  # fmt: skip
    """`picture` is the seconds of video, from time 0. `settings` are the encoder's options."""
    settings = settings or HURRY.get(codec)
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format=format, container_options=options) as container:
        streams = [
            container.add_stream(codec, rate=rate, layout=layout, options=settings) for _ in tracks
        ]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default.value
        if picture:
            video = container.add_stream("flv" if format == "flv" else "mpeg4", 5)
            video.codec_context.width = video.codec_context.height = 16
            for _ in range(5 * picture):
                black = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
                container.mux(video.encode(black))
            container.mux(video.encode(None))
        for stream, pieces in zip(streams, tracks, strict=True):
            for start, audio in pieces.items():
                audio = soxr.resample(audio, SAMPLE_RATE, rate)
                for offset in range(0, len(audio), 1024):
                    samples = audio[None, offset : offset + 1024]
                    frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
                    frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
                    frame.pts = start * rate + offset
                    container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return file.getvalue()


def overwrite(data, share, junk):
    start = int(len(data) * share)
    return data[:start] + junk + data[start + len(junk) :]


def read(source):
    with open_audio(source) as stream:
        return np.concatenate([np.empty(0, np.float32), *stream.blocks()]), stream.warnings


def assert_holds(audio, expected, at=0.0):
    """`expected` is heard whole from `at` seconds, give or take an encoder's delay."""
    first = max(0, round((at - 0.3) * SAMPLE_RATE))
    n_lags = round((at + 0.3) * SAMPLE_RATE) - first
    audio = audio[first : first + n_lags + len(expected)]
    size = 1 << (n_lags + len(expected)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(expected, size).conj(), size)
    heard = audio[correlation[:n_lags].argmax() :][: len(expected)]
    assert seconds(heard) > seconds(expected) - 0.1
    assert np.corrcoef(heard, expected[: len(heard)])[0, 1] > 0.9


def encode_channels(channels, format, codec, layout, rate=48000):
    """`channels` has the samples of each, in FFmpeg's order for the layout."""
    samples = soxr.resample(np.stack(channels, axis=1), SAMPLE_RATE, rate)
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.pts, file = rate, 0, io.BytesIO()
    with av.open(file, "w", format=format) as container:
        options = {"strict": "-2", **HURRY.get(codec, {})}
        stream = container.add_stream(codec, rate=rate, layout=layout, options=options)
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def restamp(data, stamp, format="matroska", options=None):
    """The same packets, with `stamp(time)` for each audio packet's time in seconds."""
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", format, options) as container:
        streams = [container.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size:
                if packet.stream.type == "audio":
                    time = stamp(float(max(packet.pts, 0) * packet.time_base))
                    packet.pts = packet.dts = round(time / packet.time_base)
                packet.stream = streams[packet.stream.index]
                container.mux(packet)
    return file.getvalue()
