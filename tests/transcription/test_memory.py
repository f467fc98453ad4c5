import platform
import tracemalloc

import psutil
import pytest

from tests.audio.made import save
from tests.transcription.material import clip, join, silence
from tests.transcription.scripted import ScriptedEngine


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
def test_holes_in_the_heap_go_back_to_the_system(tiny_checkpoint):
    engine, resident = ScriptedEngine(tiny_checkpoint), psutil.Process().memory_info
    engine.transcribe(silence(0.1), language="en")
    buffers = [b"x" * size for size in [100_000, 1000] * 2000]  # too small to be mapped alone
    before = resident().rss
    del buffers[::2]
    for _ in range(200):
        engine.transcribe(silence(0.1), language="en")
    assert before - resident().rss > 100e6
