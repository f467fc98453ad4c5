"""A file whose decoding starts before the model is there."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from tests.audio.made import encode, mux, save
from tests.transcription.material import clip
from whisper_gpu.audio import (
    ALL_CHANNELS,
    AudioStream,
    HeadStart,
    captured,
    head_start,
    load_audio,
    open_stream,
    ranges,
)
from whisper_gpu.errors import AudioError

A, B = clip(2), clip(5)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "talk").write_bytes(save(A))
    return tmp_path / "talk"


def started(path, track=None):
    """Once its thread has done all that it will."""
    early = HeadStart(str(path), track)
    early._stream.exception()
    return early


def read(source, track=None, channels=ALL_CHANNELS):
    with open_stream(captured(source), None, track, channels, threading.Event()) as stream:
        return np.concatenate(list(stream.blocks())), stream.warnings


def test_the_stream_goes_on_from_a_bounded_start(path, monkeypatch):
    monkeypatch.setattr(ranges, "RANGE_SECONDS", 1)
    monkeypatch.setattr(head_start, "_MOST_SAMPLES", 20_000)
    path.write_bytes(save(A)[:-10_000])
    with started(path) as early:
        assert len(early._stream.result()._ahead) == 2
        monkeypatch.setattr(head_start, "AudioStream", None)  # no other is opened
        audio, warnings = read(early)
    np.testing.assert_array_equal(audio, A[:-5000])
    assert "cut short" in warnings[0]


def test_it_can_be_read_again(path):
    with HeadStart(str(path), None) as early:
        np.testing.assert_array_equal(read(early)[0], read(early)[0])


def test_a_file_that_was_replaced_meanwhile_is_read_as_it_is_now(path):
    with started(path) as early:
        path.write_bytes(save(B))
        np.testing.assert_array_equal(read(early)[0], B)


def test_another_track_or_channel_is_read_afresh(path):
    path.write_bytes(mux([{0: A}, {0: B}], "matroska", "pcm_f32le"))
    with started(path) as early:
        assert not read(early, channels=slice(1, 2))[0].any()
        np.testing.assert_allclose(read(early, track=1)[0], B, atol=1e-4)


def test_an_error_waits_for_whoever_reads_the_file(path):
    path.write_text("Minutes of the meeting")
    with started(path) as early, pytest.raises(AudioError, match="talk: it is not audio"):
        read(early)


def test_a_stream_that_no_one_took_is_closed(path, monkeypatch):
    closed, real = [], AudioStream.close
    monkeypatch.setattr(AudioStream, "close", lambda stream: closed.append(real(stream)))
    with started(path):
        assert not closed
    assert len(closed) == 1


def test_decoding_needs_no_torch(path):
    path.write_bytes(encode({0: A}, "mp3", "mp3"))
    code = "import sys, whisper_gpu; print(len(whisper_gpu.load_audio(sys.argv[1])), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True)
    length, *modules = done.stdout.split()
    assert int(length) == len(load_audio(path))
    assert b"torch" not in modules
