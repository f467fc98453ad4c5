"""A model's memory and threads, when callers fail, block or fork."""

import gc
import io
import multiprocessing
import threading
import weakref

import numpy as np
import pytest
import torch

from whisper_gpu import Cancelled, ModelError, OptionError, load_model

QUICK = {"language": "en", "beam_size": 1}


def test_closing_frees_the_weights_that_an_error_leads_to(samples, device, monkeypatch):
    async def fail(*_):
        raise ModelError("broken inside a window")

    monkeypatch.setattr("whisper_gpu.engine.Window.decode", fail)
    with load_model("tiny", device=device) as model:
        weights = weakref.ref(model._engine().runner.decoder.embedding)
        [outcome] = model.transcribe_many([samples[1].path], **QUICK)
    gc.collect()
    assert isinstance(outcome.error, ModelError)
    assert weights() is None


def test_a_file_object_is_read_in_the_callers_thread(tiny_model, samples):
    readers = []

    class Pipe(io.BytesIO):
        def read(self, *size):
            readers.append(threading.current_thread())
            return super().read(*size)

    result = tiny_model.transcribe(Pipe(samples[1].path.read_bytes()), **QUICK)
    assert "young man" in result.text
    assert readers == [threading.current_thread()]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_to_load_its_own(tiny_model, samples):
    def child():
        with pytest.raises(ModelError, match="fork"):
            tiny_model.transcribe(samples[1].path)
        tiny_model.close()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_a_cancelled_stream_says_so_every_time(tiny_model, samples):
    stream = tiny_model.stream(samples[1].path, **QUICK)
    stream.cancel()
    for _ in range(2):
        with pytest.raises(Cancelled):
            list(stream)


def test_a_malformed_input_fails_alone(tiny_model):
    silence = np.zeros(1600, np.float32)
    inputs = [{"audio": silence, 1: 2}, {"audio": silence}]
    bad, good = tiny_model.transcribe_many(inputs, temperature=iter([0.0, 0.5]))
    assert bad.error is not None
    assert good.result.text == ""
    with pytest.raises(OptionError, match="use transcribe for one"):
        tiny_model.transcribe_many(silence)


def test_a_warm_up_fills_the_batch_and_leaves_it_free(samples, device):
    with load_model("tiny", device=device, batch_size=3) as model:
        runner, rows = model._engine().runner, []
        step = runner.step

        def counted(members, count):
            rows.append(sum(len(member.rows) for member in members))
            step(members, count)

        runner.step = counted
        model.warm_up()
        assert max(rows) == (15 if device.type == "cuda" else 10)  # a CPU starts with one window
        assert "young man" in model.transcribe(samples[1].path, **QUICK).text


@pytest.mark.cuda
def test_gpu_memory_stays_level_after_a_warm_up(samples):
    with load_model("tiny", device="cuda", batch_size=64) as model:
        model.warm_up()
        model.transcribe(samples[0].path)  # loads the voice detector
        before = torch.cuda.memory_reserved()
        for count in (5, 20, 60, 200):
            clips = [sample.path for sample in samples] * (count // len(samples))
            assert all(outcome.result for outcome in model.transcribe_many(clips))
        assert torch.cuda.memory_reserved() - before < 100e6
