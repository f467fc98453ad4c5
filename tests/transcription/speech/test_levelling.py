import numpy as np
import pytest

from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.transcription.speech.excerpt import Excerpt
from whisper_gpu.transcription.speech.levelling import levelled


def excerpt_of(*stretches):
    """Each stretch is a second long: its level, and whether it is speech."""
    level, speaking = (np.repeat(column, 31) for column in zip(*stretches, strict=True))
    return Excerpt.of(level.repeat(CHUNK).astype(np.float32), 0, speaking, speaking)


def test_ordinary_differences_are_left_alone():
    excerpt = excerpt_of((0.4, True), (0.001, False), (0.1, True))
    assert levelled(excerpt) is excerpt


def test_a_quiet_phrase_is_raised_and_a_bang_beside_it_is_not():
    excerpt = excerpt_of((0.4, True), (0.001, False), (0.01, True), (0.9, False))
    loud, pause, quiet, bang = levelled(excerpt).chunks[:, 0].reshape(4, -1)
    assert (loud, quiet, bang) == (pytest.approx(0.4), pytest.approx(0.2), pytest.approx(0.9))
    assert (np.diff(pause) > 0).all() and pause[-1] < 0.02


def test_a_quiet_excerpt_is_raised_as_a_whole():
    raised = levelled(excerpt_of((0.01, True), (0.001, False), (0.005, True)))
    assert raised.chunks[::31, 0] == pytest.approx([0.25, 0.025, 0.125])


def test_digital_silence_taken_for_speech_stays_silent():
    assert not levelled(excerpt_of((0, True), (0, False), (0, True))).chunks.any()
