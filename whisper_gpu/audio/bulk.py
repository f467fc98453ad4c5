"""Decodes thousands of packets in a few calls, during which FFmpeg runs without the GIL.

PyAV takes the GIL for each packet and each frame, so threads that decode through it only wait for
each other. But a filter graph can have a file as its source, and then decodes by itself. So the
packets are wrapped in a small Matroska file, which exists only in memory.
"""

import base64
import gc
import io
import itertools
import logging
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import av
import av.filter

_PCM = ("u8", "s16le", "s16be", "s24le", "s24be", "s32le", "s32be", "f32le", "f64le")
# These forget their past within a batch of packets.
_CODECS = frozenset({"aac", "alac", "flac", "mp3", "opus", "vorbis", *(f"pcm_{n}" for n in _PCM)})
_AAC_PROFILES = frozenset({"LC", "HE-AAC", "HE-AACv2"})  # the others predict from long ago

# Matroska insists on AAC's settings. A track has none if each frame has its own, which prevail.
_ANY_AAC = b"\x12\x10"

_CLUSTER = b"\x1f\x43\xb6\x75\xff\xe7\x84"  # of unknown size; four bytes of milliseconds follow
_BLOCK = struct.Struct(">BII")  # its ID, its size, and then `_TRACK`
_BLOCK_ID, _WIDE_SIZE = 0xA3, 1 << 28
_TRACK = 0x81_0000_80  # track 1, at the cluster's time, as a key frame
# Times in seconds, which only tell the three clusters apart. The last takes what a decoder gives
# when it is drained, such as the tail of Opus's filter, which one pass would not have there.
_RUN_UP, _WANTED, _RUN_OUT = 0, 1000, 2000


def header_for(track: av.AudioStream) -> bytes | None:
    """The start of a file with this track alone. None if it cannot be decoded from the middle."""
    codec = track.codec_context.codec.canonical_name
    if codec not in _CODECS or (codec == "aac" and track.profile not in _AAC_PROFILES):
        return None
    file = io.BytesIO()
    try:
        with av.open(file, "w", format="matroska", container_options={"live": "1"}) as container:
            settings = container.add_stream_from_template(track).codec_context
            if codec == "aac" and not settings.extradata:
                settings.extradata = _ANY_AAC
            container.start_encoding()
    except av.FFmpegError as error:  # the muxer is stricter about settings than the decoder
        logging.getLogger("whisper_gpu").debug("decoding one packet at a time: %s", error)
        return None
    return file.getvalue()


def decode(
    header: bytes, run_up: Sequence[bytes], packets: Sequence[bytes], format: str, size: int
) -> Iterator[av.AudioFrame]:
    """The sound of `packets` in frames of `size` samples. FFmpeg's first error is raised."""
    clusters = {_RUN_UP: run_up, _WANTED: packets, _RUN_OUT: packets[-1:]}
    data = b"".join([header, *itertools.starmap(_cluster, clusters.items())])
    with _address_of(data) as address, _graph() as graph:
        graph.link_nodes(
            graph.add("amovie", filename=address, format_name="matroska"),
            graph.add("aselect", expr=f"lt(abs(t-{_WANTED}),{_WANTED / 2})"),
            graph.add("aformat", sample_fmts=format),
            sink := graph.add("abuffersink"),
        ).configure()
        graph.set_audio_frame_size(size)
        with suppress(av.EOFError):
            while isinstance(frame := sink.pull(), av.AudioFrame):
                yield frame


def _cluster(seconds: int, packets: Sequence[bytes]) -> bytes:
    pack = _BLOCK.pack
    blocks = [pack(_BLOCK_ID, _WIDE_SIZE + 4 + len(data), _TRACK) + data for data in packets]
    return b"".join([_CLUSTER, (1000 * seconds).to_bytes(4), *blocks])


@contextmanager
def _address_of(data: bytes) -> Iterator[str]:
    """One at which FFmpeg reads these bytes by itself."""
    if not hasattr(os, "memfd_create"):
        yield f"data:video/x-matroska;base64,{base64.b64encode(data).decode()}"
        return
    with os.fdopen(os.memfd_create("whisper-gpu"), "w+b") as file:
        file.write(data)
        file.seek(0)
        yield f"pipe:{file.fileno()}"


@contextmanager
def _graph() -> Iterator[av.filter.Graph]:
    graph = av.filter.Graph()
    graph.threads = 1
    try:
        yield graph
    finally:
        # In PyAV 18.1 a graph and its filters refer to each other, and nothing closes them. Each
        # would keep megabytes until a full collection, which is rare once torch is imported.
        for filters in gc.get_referents(graph):
            if isinstance(filters, dict):
                filters.clear()
