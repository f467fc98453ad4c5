import numpy as np
import pytest

from tests.transcription.material import clip, join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.transcription.speech.crosstalk import without_leak

FAINT = 10 ** (-35 / 20)


def delayed(samples, seconds):
    return join(silence(seconds), samples)[: len(samples)]


def in_a_room(samples):
    echoes = np.random.default_rng(0).normal(0, 0.04, 4800) * np.logspace(0, -3, 4800)
    echoes[50] = 0.7
    return np.fft.irfft(np.fft.rfft(samples, 1 << 18) * np.fft.rfft(echoes, 1 << 18))[
        : len(samples)
    ]


@pytest.fixture
def turns():
    """One speaks for 5.3 s, and the other from 7 s on."""
    left, right = join(3, silence(5)), join(silence(7), 5)
    return left[: len(right)], right[: len(left)]


@pytest.mark.parametrize("path", [lambda x: x, lambda x: delayed(x, 0.3), in_a_room])
@pytest.mark.parametrize("volume", [1, FAINT])
def test_each_side_is_heard_once_on_its_own_channel(tiny_checkpoint, turns, path, volume):
    left, right = turns[0], volume * turns[1]
    audio = np.stack([left + FAINT * path(right), right + FAINT * path(left)])
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says_throughout(" word"))
    segments = engine.transcribe(audio, split_channels=True, language="en").segments
    assert {(segment.channel, segment.end > 6.5) for segment in segments} == {(0, False), (1, True)}


def test_a_faint_voice_under_a_loud_one_is_untouched():
    faint = FAINT * clip(3)
    assert without_leak(faint, clip(1)[: len(faint)]) is faint


def test_a_voice_that_speaks_over_a_leak_is_kept():
    own = FAINT * join(silence(3.5), 2)
    loud = clip(1)[: len(own)]
    error = without_leak(own + FAINT * loud, loud) - own
    assert error.std() < 0.3 * own.std()
