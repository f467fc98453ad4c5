"""Where the bytes come from, what they may lead to, and the memory that they take."""

import errno
import io
import socket
import tempfile
import threading
import tracemalloc

import numpy as np
import pytest

from tests.audio.made import encode, save
from tests.transcription.material import clip, silence
from whisper_gpu.audio import SAMPLE_RATE, AudioStream, captured, load_audio
from whisper_gpu.errors import AudioError


class Trickle:
    """Cannot seek, and gives less than it is asked for."""

    name = "<stdin>"

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def read(self, size):
        return self._data.read(min(size, 50_000))


def peak_megabytes(source):
    tracemalloc.start()
    try:
        with AudioStream(captured(source)) as stream:
            n_samples = sum(map(len, stream.blocks()))
        return n_samples, tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("format", "copies"), [("WAV", 1), ("WAV", 2), ("CAF", 1)])
def test_a_pipe_is_never_in_memory_whole(format, copies, two_audio_threads):
    data = save(silence(1200 / copies), format, "FLOAT") * copies  # 77 MB
    n_samples, peak = peak_megabytes(Trickle(data))
    assert n_samples == 1200 * SAMPLE_RATE
    assert peak < 25


def test_many_channels_are_decoded_a_little_at_a_time():
    data = save(np.zeros((30 * SAMPLE_RATE, 64), np.int16), "WAV", "PCM_U8")  # 123 MB as floats
    assert peak_megabytes(data)[1] < 70


def test_a_captured_pipe_can_be_read_more_than_once():
    data = encode({0: clip(2)}, "mp4", "aac")
    source = captured(Trickle(data))
    for _ in range(2):
        np.testing.assert_array_equal(load_audio(source), load_audio(data))


def test_a_full_disk_is_named(monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", fail)
    with pytest.raises(AudioError, match=r"<stdin> in a temporary file \(No space.*TMPDIR"):
        captured(Trickle(save(silence(60))))


def test_a_pipe_with_nothing_yet_is_not_taken_to_have_ended():
    pipe = Trickle(b"")
    pipe.read = lambda size, answers=iter([save(clip(2)), None]): next(answers)  # noqa: B008
    with pytest.raises(AudioError, match="blocks until it has data"):
        captured(pipe)


def test_cancelling_ends_a_file_where_it_is():
    cancelled = threading.Event()
    with AudioStream(save(silence(600), "CAF"), cancelled=cancelled) as stream:
        blocks = stream.blocks()
        next(blocks)
        cancelled.set()
        assert sum(map(len, blocks)) < 20 * SAMPLE_RATE


PLAYLISTS = {
    "m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:8,\n{}\n"
    "#EXT-X-ENDLIST\n",
    "ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "mpd": '<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" mediaPresentationDuration="PT3S">'
    '<Period><AdaptationSet contentType="audio"><Representation id="0" mimeType="audio/mp4" '
    'bandwidth="64000"><BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>',
    "m3u": "{}\n",
    "pls": "[playlist]\nFile1={}\nNumberOfEntries=1\n",
}


@pytest.mark.parametrize("ending", PLAYLISTS)
def test_a_playlist_opens_nothing_that_it_names(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    other, playlist = tmp_path / "other.mp3", tmp_path / f"list.{ending}"
    other.write_bytes(encode({0: clip(2)}, "mp3", "mp3"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        for target in (other.name, other, other.as_uri(), address):
            playlist.write_text(PLAYLISTS[ending].format(target))
            with playlist.open("rb") as file:
                for source in (playlist, playlist.name, playlist.read_bytes(), file):
                    with pytest.raises(AudioError, match=r"not audio|no audio"):
                        load_audio(source)
        with pytest.raises(AudioError, match="it is an address"):
            load_audio(address)
        with pytest.raises(BlockingIOError):
            server.accept()
