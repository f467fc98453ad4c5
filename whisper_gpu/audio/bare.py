"""Lists the frames of an MP3 or of bare AAC, by following the chain of their headers."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from whisper_gpu.audio.batches import BATCH_SIZE, Listing
from whisper_gpu.audio.encoded import EncodedFile
from whisper_gpu.audio.sizes import id3_end

_Frame = tuple[int, float]  # its bytes and its seconds

_HEADER_BYTES = 7  # of AAC; MP3's is shorter
_JUNK_BYTES = 4096  # passed over at a time, before a header is looked for in as many again
_NEAR = 1.5  # seconds; more than half of the longest batch
_MP3_HEADER = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xeb]")
_MPEG1_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
# By a header's second byte: the samples in a frame, and the bit rates and sample rates to choose.
_MP3_VERSIONS = {
    0xFA: (1152, _MPEG1_KILOBITS, (44100, 48000, 32000)),
    0xF2: (576, _MPEG2_KILOBITS, (22050, 24000, 16000)),
    0xE2: (576, _MPEG2_KILOBITS, (11025, 12000, 8000)),
}
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_AAC_SAMPLES = 1024

# By the first three bytes of the header.
MP3_FRAMES: dict[bytes, _Frame] = {
    bytes([0xFF, version | no_checksum, speed << 4 | choice << 2 | padding << 1 | private]): (
        125 * kilobits * n_samples // rate + padding,
        n_samples / rate,
    )
    for version, (n_samples, speeds, rates) in _MP3_VERSIONS.items()
    for speed, kilobits in enumerate(speeds, 1)
    for choice, rate in enumerate(rates)
    for no_checksum, padding, private in itertools.product((0, 1), repeat=3)
}


def list_mp3(file: EncodedFile, declared: float | None) -> Iterator[Listing]:
    """`declared` is the length in its header, in seconds."""
    for listing in _listings(file, _mp3_frame, _pass_junk):
        # FFmpeg takes the encoder's padding off there, even if another file is joined on.
        is_trimmed = declared and abs(listing.time - declared) < _NEAR
        yield listing._replace(data=[]) if is_trimmed else listing


def list_aac(file: EncodedFile) -> Iterator[Listing]:
    """Only up to any damage, after which FFmpeg's offsets are too low by the bytes it skipped."""
    return _listings(file, _aac_frame, lambda handle: False)


def _listings(
    file: EncodedFile,
    measure: Callable[[bytes], _Frame | None],
    go_on: Callable[[BinaryIO], bool],
) -> Iterator[Listing]:
    """`go_on` is called where the chain breaks."""
    with file.open_for_scan() as handle:
        start, time = handle.seek(id3_end(file)), 0.0
        while True:
            data, seconds = [], 0.0
            for _ in range(BATCH_SIZE):
                if not (frame := measure(header := handle.read(_HEADER_BYTES))):
                    break
                data.append(header + handle.read(frame[0] - _HEADER_BYTES))
                seconds += frame[1]
            yield Listing(start, time, data if frame else [])
            if not (frame or go_on(handle)):
                return
            start, time = handle.tell(), time + seconds


def _pass_junk(handle: BinaryIO) -> bool:
    """Move to what may be an MP3's header. False at the end of the file."""
    start = handle.seek(_JUNK_BYTES, os.SEEK_CUR)
    data = handle.read(_JUNK_BYTES)
    if found := _MP3_HEADER.search(data):
        handle.seek(start + found.start())
    return bool(data)


def _mp3_frame(header: bytes) -> _Frame | None:
    return MP3_FRAMES.get(header[:3])


def _aac_frame(header: bytes) -> _Frame | None:
    """ADTS: 12 set bits, the rate's number in bits 18 to 21, and the size in bits 30 to 42."""
    bits = int.from_bytes(header)
    choice, size = bits >> 34 & 15, bits >> 13 & 0x1FFF
    if bits >> 44 != 0xFFF or choice >= len(_AAC_RATES) or size < _HEADER_BYTES:
        return None
    return size, _AAC_SAMPLES / _AAC_RATES[choice]
