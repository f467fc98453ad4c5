import asyncio
import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.transcription.material import clip, join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.transcription.speech import thresholds
from whisper_gpu.transcription.speech.detector import VoiceDetector
from whisper_gpu.transcription.speech.excerpt import as_chunks


def hear(engine, *recordings, block=10**6):
    async def one(samples):
        detector, chunks = VoiceDetector(engine), as_chunks(samples)
        starts = range(0, len(chunks), block)
        return np.concatenate(
            [await detector.detect(chunks[i : i + block].ravel()) for i in starts]
        )

    async def run():
        return await asyncio.gather(*map(one, recordings))

    return asyncio.run(run())


@pytest.fixture
def engine(tiny_checkpoint, device):
    return ScriptedEngine(tiny_checkpoint, device=device)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("block", [37, 10**6])
def test_matches_sileros_own_model(engine, block, monkeypatch):
    monkeypatch.setattr(thresholds, "DETECTOR_MAX_GAIN", 1.0)  # the stock model raises nothing
    samples = join(2, silence(1), 5)
    folder = Path(importlib.util.find_spec("silero_vad").origin).parent
    stock = torch.jit.load(folder / "data" / "silero_vad.jit")
    expected = stock.audio_forward(torch.from_numpy(samples)[None], SAMPLE_RATE)[0].numpy()
    assert expected.min() < 0.1 and expected.max() > 0.9
    np.testing.assert_allclose(hear(engine, samples, block=block)[0], expected, atol=1e-3)


def test_recordings_share_a_pass_and_do_not_affect_each_other(engine):
    recordings = [clip(1), clip(2) * 0.01, clip(5)[:600]]
    together = hear(engine, *recordings)
    assert engine.n_fetches == 1
    # On a GPU the LSTM rounds to float16, where sums in another order can differ by a last bit.
    tolerance = 1e-3 if engine.device.type == "cuda" else 1e-4
    for samples, probabilities in zip(recordings, together, strict=True):
        np.testing.assert_allclose(probabilities, hear(engine, samples)[0], atol=tolerance)


def test_quiet_speech_is_heard_like_loud_speech(engine):
    loud, quiet = (heard > 0.5 for heard in hear(engine, clip(4), clip(4) * 0.01))
    assert loud.mean() > 0.7
    assert (loud == quiet).mean() > 0.97
