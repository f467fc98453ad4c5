"""A file that changes while it is read gives its first content alone, or an error."""

import os
import time

import numpy as np
import pytest

from tests.audio.made import save
from tests.transcription.material import clip
from whisper_gpu.audio import AudioStream, captured, load_audio, versions
from whisper_gpu.errors import AudioError

N_SAMPLES = 200 * 16000  # more than is decoded ahead
A, B = np.resize(clip(1), N_SAMPLES), np.resize(clip(3), N_SAMPLES)

pytestmark = pytest.mark.usefixtures("two_audio_threads")


@pytest.fixture(params=["WAV", "CAF"], ids=["libsndfile", "ffmpeg"])
def format(request):
    return request.param


@pytest.fixture
def path(tmp_path, format):
    (tmp_path / "talk").write_bytes(save(A, format))
    return tmp_path / "talk"


def replace(path, format):
    path.with_name("new").write_bytes(save(B, format))
    path.with_name("new").replace(path)


def move(path, format):
    path.rename(path.with_name("moved"))


def record_on(path, format):
    with path.open("ab") as file:
        file.write(save(B[:16000], "RAW", "PCM_16"))


def rewrite(path, format):
    path.write_bytes(save(B, format))


def rewrite_longer(path, format):
    path.write_bytes(save(np.tile(B, 2), format))


def rewrite_keeping_the_date(path, format):
    before = path.stat()
    rewrite(path, format)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path, format):
    os.truncate(path, 100_000)


def edit_a_word(path, format):
    with path.open("r+b") as file:
        file.seek(5_000_000)
        file.write(bytes(10_000))
    os.utime(path, (0, 0))  # a date that differs however coarse the file system's clock


@pytest.mark.parametrize("change", [replace, move, record_on])
def test_the_file_that_was_opened_is_read_to_its_end(path, format, change):
    with AudioStream(path) as stream:
        first = next(blocks := stream.blocks())
        change(path, format)
        np.testing.assert_array_equal(np.concatenate([first, *blocks]), A)
    assert stream.warnings == []


@pytest.mark.parametrize(
    "change", [rewrite, rewrite_longer, rewrite_keeping_the_date, truncate, edit_a_word]
)
def test_a_file_that_is_written_over_gives_no_further_block(path, format, change):
    with AudioStream(path) as stream:
        next(blocks := stream.blocks())
        change(path, format)
        with pytest.raises(AudioError, match="talk: it changed while it was being read"):
            next(blocks)


def test_an_old_file_that_is_written_over_gives_no_further_block(path, format, monkeypatch):
    monkeypatch.setattr(versions, "_SETTLED", 0)
    time.sleep(0.02)  # a tick of the clock by which files are dated
    test_a_file_that_is_written_over_gives_no_further_block(path, format, rewrite_keeping_the_date)


@pytest.mark.parametrize("change", [replace, rewrite_keeping_the_date])
def test_a_file_that_changes_while_it_waits_its_turn_is_refused(path, format, change):
    source = captured(path)
    change(path, format)
    with pytest.raises(AudioError, match="it changed"):
        load_audio(source)


def test_a_relative_path_outlasts_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    source = captured(path.name)
    monkeypatch.chdir("..")
    np.testing.assert_array_equal(load_audio(source), A)
