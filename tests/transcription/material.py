"""Recordings made from samples/, and what must hold for every transcript."""

import functools
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from whisper_gpu.audio import SAMPLE_RATE, load_audio
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.transcription.speech.excerpt import Excerpt, n_chunks

SAMPLES = Path(__file__).parents[2] / "samples"


@functools.cache
def clip(number):
    """The samples last 7.1, 3.0, 5.3, 6.1 and 3.3 s."""
    return load_audio(SAMPLES / f"austen-{number}.wav")


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def tone(seconds, hertz=425):
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    return (0.125 * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def join(*parts):
    """Each part is samples, or the number of a clip."""
    return np.concatenate([clip(part) if isinstance(part, int) else part for part in parts])


def excerpt_of(*lengths):
    """The lengths, in seconds, are those of a pause, speech, a pause and so on."""
    speaking = np.concatenate([np.full(n_chunks(s), i % 2 == 1) for i, s in enumerate(lengths)])
    return Excerpt.of(np.zeros(len(speaking) * CHUNK, np.float32), 0, speaking, speaking)


def seconds(samples):
    return len(samples) / SAMPLE_RATE


def words(text):
    return re.findall(r"[a-z']+", text.lower())


def assert_in_order(transcript):
    segments = transcript.segments
    assert [segment.id for segment in segments] == list(range(len(segments)))
    assert transcript.text == "".join(segment.text for segment in segments)
    for timed in (segments, [word for segment in segments for word in segment.words or ()]):
        times = [0, *(t for item in timed for t in (item.start, item.end)), transcript.duration]
        assert all(earlier <= later for earlier, later in pairwise(times)), times
