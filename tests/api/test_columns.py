"""The audio values of Hugging Face `datasets`, in each shape that its releases give."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from whisper_gpu import AudioError, load_audio

SAMPLES = np.sin(np.arange(8000) / 9) / 2
DECODED = {"path": "gone.wav", "array": SAMPLES, "sampling_rate": 8000}


def test_each_shape_gives_the_samples_at_their_own_rate(samples):
    decoded = SimpleNamespace(data=torch.tensor(SAMPLES)[None], sample_rate=8000)
    decoder = SimpleNamespace(get_all_samples=lambda: decoded)
    for value in (DECODED, DECODED | {"array": SAMPLES.tolist()}, decoder):
        assert np.array_equal(load_audio(value), load_audio(SAMPLES, 8000))
    path = samples[1].path
    for value in ({"bytes": None, "path": str(path)}, {"bytes": path.read_bytes(), "path": "a"}):
        assert np.array_equal(load_audio(value), load_audio(path))
    with pytest.raises(AudioError, match="at 8000 Hz"):
        load_audio(DECODED, sample_rate=16000)


def test_every_call_takes_one(tiny_model):
    silent = DECODED | {"array": np.zeros(8000)}
    outcomes = tiny_model.transcribe_many([silent, {"audio": silent, "language": "en"}])
    results = [tiny_model.transcribe(silent), tiny_model.submit(silent).result()]
    assert [each.duration for each in results + [o.result for o in outcomes]] == [1] * 4
    assert tiny_model.find_speech(silent, vad_filter=False) == [(0, pytest.approx(1, abs=0.04))]
