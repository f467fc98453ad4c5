import tracemalloc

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
