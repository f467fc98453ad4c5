"""What the command learns and reads before the model is loaded."""

import gc
import threading
from pathlib import Path

import pytest

from tests.audio.made import save
from tests.transcription.material import silence
from whisper_gpu_cli.preloading import collector_paused, preload
from whisper_gpu_cli.transcribe import _is_clip


@pytest.mark.parametrize(("seconds", "expected"), [(1, True), (30, True), (31, False)])
def test_a_clip_is_what_fits_one_window(tmp_path, seconds, expected):
    (path := tmp_path / "a.wav").write_bytes(save(silence(seconds)))
    assert _is_clip(str(path)) is expected


def test_what_cannot_be_measured_is_no_clip(tmp_path):
    (path := tmp_path / "a.wav").write_text("not audio")
    assert not any(map(_is_clip, [str(path), str(tmp_path / "missing.wav"), "-"]))


def test_the_collector_runs_again_after_an_import_that_fails():
    with pytest.raises(ImportError), collector_paused():
        assert not gc.isenabled()
        raise ImportError
    gc.unfreeze()
    assert gc.isenabled()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("model", "is_read"), [("own", True), ("tiny", False), ("./no", False)])
def test_only_weights_on_the_disk_are_read_ahead(tmp_path, monkeypatch, model, is_read):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_MODULE_LOADING", "LAZY")
    Path("own").mkdir()
    Path("own/model.safetensors").write_bytes(b"weights")
    opened, open_path = [], Path.open

    def watch(path, *arguments, **keywords):
        opened.append(path.name)
        return open_path(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", watch)
    preload(model, "cpu", "transcribe", tmp_path / "empty cache")
    for thread in threading.enumerate():
        if thread.name == "whisper-gpu-preload":
            thread.join()
    assert ("model.safetensors" in opened) is is_read
