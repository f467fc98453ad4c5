import platform
import tracemalloc

import numpy as np
import psutil
import pytest
import torch

from tests.audio.made import save
from tests.transcription.material import clip, join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio.vad import CHUNK, Silero
from whisper_gpu.options import Options
from whisper_gpu.transcription.reader import BLOCK
from whisper_gpu.transcription.speech.detector import VoiceDetector
from whisper_gpu.transcription.speech.packer import Packer


@pytest.fixture
def any_sound_is_speech(monkeypatch):
    """The detector's network would take most of the time, and its memory is torch's."""
    monkeypatch.setattr(Silero, "features", lambda self, chunks: chunks.any(dim=1).float())
    monkeypatch.setattr(Silero, "probabilities", lambda self, features, *_: features)


@pytest.mark.usefixtures("any_sound_is_speech", "two_audio_threads")
@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_a_long_recording_is_never_in_memory_whole(tiny_checkpoint, mode):
    engine = ScriptedEngine(tiny_checkpoint, lambda window, search: window.says_throughout(" Line"))
    options = {"mode": mode, "language": "en", "vad_filter": True}
    engine.transcribe(clip(2), **options)  # loads the voice detector
    data = save(join(2, silence(1800), 2))  # 116 MB as floats
    tracemalloc.start()
    try:
        result = engine.transcribe(data, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.segments[-1].end > 1800
    assert peak < 70e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other heaps are left alone")
def test_holes_in_the_heap_go_back_to_the_system(tiny_checkpoint, any_sound_is_speech):
    engine, resident = ScriptedEngine(tiny_checkpoint), psutil.Process().memory_info
    engine.transcribe(silence(0.1), language="en")
    buffers = [b"x" * size for size in [100_000, 1000] * 2000]  # too small to be mapped alone
    before = resident().rss
    del buffers[::2]
    for _ in range(200):
        engine.transcribe(silence(0.1), language="en")
    assert before - resident().rss > 100e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other heaps are left alone")
@pytest.mark.parametrize("n_recordings", [1, 5])
def test_holes_go_back_within_an_hour_of_audio(tiny_checkpoint, n_recordings, monkeypatch):
    async def hear_nothing(self, samples):  # the detector would take most of this test's time
        return np.zeros(-(-len(samples) // CHUNK), np.float32)

    monkeypatch.setattr(VoiceDetector, "detect", hear_nothing)
    engine, resident = ScriptedEngine(tiny_checkpoint), psutil.Process().memory_info
    audio = save(silence(3600 / n_recordings))
    engine.transcribe(silence(100), language="en")
    buffers = [b"x" * size for size in [100_000, 1000] * 2000]
    before = resident().rss
    del buffers[::2]
    for _ in range(n_recordings):
        engine.transcribe(audio, language="en")
    assert before - resident().rss > 100e6


@pytest.mark.parametrize("pinned", [False, pytest.param(True, marks=pytest.mark.cuda)])
def test_a_waiting_window_does_not_keep_its_block(pinned):
    block = np.linspace(0.5, 1, BLOCK, dtype=np.float32)
    voice = np.ones(BLOCK // CHUNK, np.float32)
    packer = Packer(Options.parse(vad_filter=False), pinned=pinned)
    windows = packer.add(block, voice, last=False)
    joined = np.concatenate([window.samples for window in windows])
    assert np.array_equal(joined, block[: len(joined)])
    assert not any(np.shares_memory(window.samples, block) for window in windows)
    assert not pinned or all(torch.as_tensor(window.samples).is_pinned() for window in windows)
