import asyncio

import numpy as np
import pytest

from tests.transcription.material import clip, join, silence, words
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.transcription.speech.detector import VoiceDetector
from whisper_gpu.transcription.speech.repeats import RepeatFinder


@pytest.fixture(scope="module")
def again_and_again(tiny_model):
    said = tiny_model.transcribe(clip(3), language="en", word_timestamps=True).segments[0].words
    sounds = {w.word: clip(3)[round(16000 * w.start) : round(16000 * w.end)] for w in said}
    return lambda word: np.tile(join(sounds[word], silence(1)), 16)


def test_a_word_that_is_said_again_and_again_is_heard_to_the_end(tiny_model, again_and_again):
    transcript = tiny_model.transcribe(again_and_again(" cold"), language="en", beam_size=1)
    assert 12 <= len(words(transcript.text)) <= 20
    assert transcript.segments[-1].end > transcript.duration - 2


def test_repeats_that_the_detector_tires_of_are_found(tiny_checkpoint, again_and_again):
    engine, samples = ScriptedEngine(tiny_checkpoint), again_and_again(" rather")
    samples = samples[: len(samples) // 512 * 512]
    tired = asyncio.run(VoiceDetector(engine).detect(samples))
    fresh = asyncio.run(RepeatFinder(engine).add_to(tired, samples))
    assert (fresh >= tired).all() and (fresh > 0.5).sum() > 1.25 * (tired > 0.5).sum()
