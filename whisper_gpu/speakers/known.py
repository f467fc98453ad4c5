"""Recognising people by samples of their voices."""

import asyncio
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from whisper_gpu.audio import SAMPLE_RATE, open_audio
from whisper_gpu.engine import Engine
from whisper_gpu.errors import AudioError, OptionError
from whisper_gpu.voices import VoiceSample

from . import thresholds
from .clustering import Voice, find_voices, similarities
from .extraction import Extractor
from .weights import Weights

_MOST_KEPT = 256  # voices, of 2 kB each


async def voice_of(engine: Engine, weights: Weights, sample: VoiceSample) -> Voice:
    # By a sample's hash, the least recently used first. Many recordings may bring the same ones.
    heard: dict[str, asyncio.Task[Voice | str]] = engine.shared(voice_of, dict)
    task = heard.pop(sample.digest, None) or asyncio.create_task(_hear(engine, weights, sample))
    heard[sample.digest] = task
    if len(heard) > _MOST_KEPT:
        del heard[next(iter(heard))]
    try:
        voice = await asyncio.shield(task)
    except Exception:  # such as a lack of memory, which may pass
        heard.pop(sample.digest, None)
        raise
    if isinstance(voice, str):
        raise OptionError(f"the sample of {sample.name!r} in known_speakers {voice}")
    return voice


async def _hear(engine: Engine, weights: Weights, sample: VoiceSample) -> Voice | str:
    """The voice that speaks most in the sample, or what is wrong with it."""
    try:
        samples = await asyncio.to_thread(_opening, sample.data)
    except AudioError as error:
        return f"cannot be read ({error})"
    try:
        async with asyncio.TaskGroup() as tasks:
            extractor = Extractor(engine, weights, tasks)
            await extractor.add(samples, is_last=True)
            voices = find_voices([await extractor.speech()])
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    voice = max(voices, key=lambda voice: voice.seconds, default=None)
    if voice is None or voice.seconds < thresholds.RELIABLE:
        return f"has under {thresholds.RELIABLE:g} s of speech: give 5 to 30 s of that person alone"
    return voice


def _opening(data: bytes) -> np.ndarray:
    parts, missing = [np.empty(0, np.float32)], thresholds.LONGEST_SAMPLE * SAMPLE_RATE
    with open_audio(data) as stream:
        for block in stream.blocks():
            parts.append(block[:missing])
            if (missing := missing - len(block)) <= 0:
                break
    return np.concatenate(parts)


def recognise(voices: Mapping[int, Voice], known: Sequence[tuple[str, Voice]]) -> dict[int, str]:
    """The names of the voices that match a sample. A sample names at most one voice."""
    if not (voices and known):
        return {}
    scores = similarities(list(voices.values()), [voice for _, voice in known])
    # Without the clip, a good match could be given up for the sake of two that both fail.
    margins = (scores - thresholds.SAME_AS_SAMPLE).clip(min=0)
    pairs = zip(*linear_sum_assignment(margins, maximize=True), strict=True)
    return {list(voices)[row]: known[column][0] for row, column in pairs if margins[row, column]}
