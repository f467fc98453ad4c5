"""`check` and `unload`, which a server calls between requests."""

import gc
import threading
import weakref

import pytest
import torch

from whisper_gpu import DeviceError, load_model


@pytest.fixture
def model(device):
    with load_model("tiny", device) as model:
        yield model


def test_unloading_frees_the_weights_without_the_collector(model, samples):
    runner = model._engine().runner
    parts = [weakref.ref(part) for part in (runner.encoder, runner.decoder, runner.table)]
    work = model.submit(samples[1].path, language="en", beam_size=1)
    gc.disable()  # the command freezes all that exists once it has loaded a model
    try:
        thread = model._engine()._thread
        model.unload()
        assert "young man" in work.result().text
        thread.join()
        assert [part() for part in parts] == [None] * 3
    finally:
        gc.enable()
    model.check()
    assert next(iter(model.detect_language(samples[1].path))) == "en"


def test_a_loop_that_has_died_is_a_failure(model, monkeypatch, samples):
    died = threading.Event()

    def fail():
        died.set()
        raise RuntimeError("a fault")

    model.check()
    monkeypatch.setattr(model._engine()._batcher._scheduler, "admit_jobs", fail)
    model.submit(samples[1].path, language="en")
    died.wait()
    with pytest.raises(DeviceError, match="a fault"):
        model.check()


def test_a_device_that_hangs_is_a_failure(model, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("whisper_gpu.engine.engine._PATIENCE", 1)
    monkeypatch.setattr(model._engine(), "fetch", lambda tensor: release.wait())
    with pytest.raises(DeviceError, match="has not answered"):
        model.check()
    release.set()


def test_a_full_device_is_no_failure(model, monkeypatch):
    def fail(tensor):
        failures.append(tensor)
        raise torch.OutOfMemoryError("CUDA out of memory")

    failures = []
    monkeypatch.setattr(model._engine(), "fetch", fail)
    model.check()
    assert failures
