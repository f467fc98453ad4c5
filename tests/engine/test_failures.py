"""Too little memory, and numbers that are not finite."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import whisper_gpu
from whisper_gpu.api import Model
from whisper_gpu.audio.vad import Silero

OPTIONS = {"language": "en", "sample_len": 12, "temperature": 0.0, "word_timestamps": True}


@pytest.fixture(scope="module")
def clips(samples):
    return [whisper_gpu.load_audio(each.path)[:32000] for each in samples[:3]]


@pytest.fixture(scope="module")
def expected(tiny_model, clips):
    return texts(tiny_model, clips)


@pytest.fixture
def model(tiny_checkpoint, device):
    with Model(tiny_checkpoint, device, "float32") as model:
        engine = model._engine()
        scheduler = engine._batcher._scheduler
        scheduler._budget = replace(scheduler._budget, slow_start=False)
        yield model


def texts(model, clips, **options):
    outcomes = list(model.transcribe_many(clips, **OPTIONS | options))
    assert [outcome.error for outcome in outcomes] == [None] * len(clips)
    return [outcome.result.text for outcome in outcomes]


def run_out_of_memory(monkeypatch, owner, name, when):
    """Returns a list that grows with each failure."""
    original, failures = getattr(owner, name), []

    def fallible(*arguments, **keywords):
        if when(failures):
            failures.append(name)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, fallible)
    return failures


@pytest.mark.parametrize("name", ["encode", "start", "step", "align"])
def test_the_batch_shrinks_until_it_fits(model, clips, expected, monkeypatch, caplog, name):
    engine = model._engine()
    scheduler = engine._batcher._scheduler

    def is_crowded(failures):
        return len(scheduler.open_slots()) > 1 or not failures

    failures = run_out_of_memory(monkeypatch, engine.runner, name, is_crowded)
    assert texts(model, clips) == expected
    assert failures
    assert caplog.text.count("ran out of memory") == 1


def test_work_outside_a_window_gets_a_second_try(model, clips, expected, monkeypatch):
    failures = run_out_of_memory(monkeypatch, Silero, "features", lambda failures: not failures)
    assert texts(model, clips[:1]) == expected[:1]
    assert failures


def test_int8_on_a_cpu_is_kept_when_fp16_is_false(tiny_checkpoint, samples):
    with Model(tiny_checkpoint, torch.device("cpu"), "int8") as model:
        assert "young man" in model.transcribe(samples[1].path, fp16=False, language="en").text
        assert model._keeper("transcribe").latest.name == "int8"


def test_a_window_that_cannot_fit_says_what_it_needs(model, clips, expected, monkeypatch):
    with monkeypatch.context() as patch:
        run_out_of_memory(patch, model._engine().runner, "step", lambda failures: True)
        with pytest.raises(whisper_gpu.DeviceError, match=r"need 0\.\d GB.*smaller model"):
            model.transcribe(clips[0], **OPTIONS)
    assert texts(model, clips[:1]) == expected[:1]


@pytest.mark.cuda
def test_memory_that_another_program_takes(tiny_checkpoint, device, clips, caplog):
    with Model(tiny_checkpoint, device, "float16") as model:
        alone = texts(model, clips)
        torch.cuda.empty_cache()
        room = torch.cuda.memory_reserved(device) + 300e6
        torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info(device)[1])
        try:
            assert texts(model, clips * 60) == alone * 60
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text


@pytest.mark.parametrize(
    ("compute_type", "damaged", "options"),
    [
        ("float32", "decoder.layers.1.fc1.weight", {"language": "en"}),
        ("float32", "encoder.layers.1.fc1.weight", {}),
        ("float32", "encoder.layers.1.fc1.weight", {"language": "en", "beam_size": 5}),
        ("int8", "encoder.conv1.weight", {"language": "en", "mode": "sequential"}),
        ("int8", "decoder.layers.1.fc1.weight", {"language": "en", "temperature": 0.5}),
    ],
)
def test_non_finite_logits_are_an_error(
    tiny_checkpoint, device, clips, compute_type, damaged, options
):
    def read(name):
        tensor = tiny_checkpoint.read(name).clone()
        if name == damaged:
            tensor.view(-1)[7] = np.nan
        return tensor

    with (
        Model(replace(tiny_checkpoint, read=read), device, compute_type) as model,
        pytest.raises(whisper_gpu.ModelError, match="non-finite"),
    ):
        model.transcribe(clips[0], sample_len=8, **options)
