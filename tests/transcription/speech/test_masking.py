import re

import pytest

from benchmarks.degrade import mix, music, noise
from tests.transcription.material import join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio import SAMPLE_RATE


@pytest.fixture
def engine(tiny_checkpoint):
    return ScriptedEngine(tiny_checkpoint, lambda window, _: window.says_throughout(" word"))


@pytest.fixture(scope="module")
def under_music():
    """Speech from 6 s to 17.4 s."""
    return mix(join(silence(6), 3, 4, silence(6)), music, -10).astype("float32")


def times_in(warning):
    return [float(time) for time in re.findall(r"[\d.]+", warning)]


def test_speech_under_loud_music_is_found(engine, under_music):
    transcript = engine.transcribe(under_music, language="en")
    assert transcript.segments[0].start < 7 and transcript.segments[-1].end > 16.4
    [warning] = transcript.warnings
    assert "under a louder sound" in warning
    assert times_in(warning) == pytest.approx([6, 17.4], abs=1)
    assert not engine.transcribe(under_music, language="en", clip_timestamps=[0, 4]).warnings


def test_what_is_too_short_to_be_sure_of_gets_a_warning(engine):
    audio = mix(join(silence(6), 2, silence(6)), music, -13).astype("float32")
    [warning] = engine.transcribe(audio, language="en").warnings
    assert "was skipped" in warning
    assert times_in(warning) == pytest.approx([6, 9], abs=1)


@pytest.mark.parametrize("sound", [music, noise])
def test_the_sound_alone_is_not_decoded(engine, sound):
    transcript = engine.transcribe(0.1 * sound()[: 20 * SAMPLE_RATE], language="en")
    assert not (engine.windows or transcript.warnings)
