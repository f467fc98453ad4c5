"""Speech that the voice detector has tired of.

The network's state learns to ignore a sound that keeps coming back, as it should for a clock. It
does the same for a word that is said again and again, and misses it from about the fifth time on.
"""

from itertools import groupby

import numpy as np

from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.engine import Engine

from ..tasks import together
from . import thresholds
from .detector import VoiceDetector
from .excerpt import as_chunks, levels, n_chunks


class RepeatFinder:
    """Follows one recording. A doubtful sound as loud as the last speech is heard afresh."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._speech_level = np.inf  # of the last stretch that was surely speech

    async def add_to(self, voice: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """`voice` is the detector's probability for each chunk of the next samples."""
        chunks, is_sure = as_chunks(samples), voice >= thresholds.SURE_VOICE
        length = n_chunks(thresholds.FRESH_HEARING)
        stretches = (slice(first, first + length) for first in range(0, len(voice), length))
        doubtful: list[slice] = []
        for is_speech, run in groupby(stretches, lambda each: is_sure[each].any()):
            if is_speech:
                *_, last = run
                self._speech_level = levels(chunks[last])[is_sure[last]].max()
            else:
                least = thresholds.REPEAT_LEVEL * self._speech_level
                doubtful += (each for each in run if levels(chunks[each]).max() >= least)
        hearings = await together(
            VoiceDetector(self._engine).detect(samples[each.start * CHUNK : each.stop * CHUNK])
            for each in doubtful
        )
        voice = voice.copy()
        for stretch, fresh in zip(doubtful, hearings, strict=True):
            if fresh.max() >= thresholds.SURE_VOICE:
                voice[stretch] = np.maximum(voice[stretch], fresh)
        return voice
