import asyncio

import numpy as np
import pytest

from tests.transcription.material import join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.errors import AudioError
from whisper_gpu.options import Options
from whisper_gpu.transcription.reader import BLOCK
from whisper_gpu.transcription.speech.detector import VoiceDetector
from whisper_gpu.transcription.speech.finder import SpeechFinder

TALK = np.resize(join(1, silence(3), 2, 3, silence(1), 4, 5), 4 * BLOCK + 50_000)


async def blocks(then=None):
    for start in range(0, len(TALK), BLOCK):
        if then and start == 2 * BLOCK:
            await then()
        yield TALK[start : start + BLOCK]


@pytest.fixture
def engine(tiny_checkpoint, device):
    engine = ScriptedEngine(tiny_checkpoint, device=device)
    engine.capacity = 128  # as on a large GPU, which hears many blocks side by side
    return engine


def find(engine, source, **options):
    async def run():
        with SpeechFinder(engine, source, Options.parse(**options)) as speech:
            return [excerpt async for excerpt in speech]

    return asyncio.run(run())


def test_hearing_ahead_changes_no_window(engine):
    ahead, n_passes = find(engine, blocks()), engine.n_fetches
    engine.capacity, engine.n_fetches = 1, 0
    in_turn = find(engine, blocks())
    assert n_passes < engine.n_fetches
    assert [(e.start, e.end) for e in ahead] == [(e.start, e.end) for e in in_turn]


def test_blocks_hear_the_speech_that_one_pass_does(engine):
    voice = np.concatenate([each.voice for each in find(engine, blocks(), vad_filter=False)])
    whole = asyncio.run(VoiceDetector(engine).detect(TALK))
    assert 0.5 < (whole > 0.5).mean() < 0.9
    assert ((voice > 0.5) == (whole > 0.5)).mean() > 0.98


def test_a_fault_in_a_later_block_reaches_the_caller(engine):
    async def fail():
        raise AudioError("the disk has gone")

    with pytest.raises(AudioError, match="the disk has gone"):
        find(engine, blocks(then=fail))


def test_leaving_early_stops_the_hearing_ahead(engine):
    async def run():
        reached = asyncio.Event()

        async def hang():
            reached.set()
            await asyncio.Event().wait()

        with SpeechFinder(engine, blocks(then=hang), Options.parse()) as speech:
            await anext(speech)
            await reached.wait()
        _, pending = await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=60)
        return pending

    assert not asyncio.run(run())
