"""Speech that the voice detector has tired of.

The network's state learns to ignore a sound that keeps coming back, as it should for a clock. It
does the same for a word that is said again and again, and misses it from about the fifth time on.
"""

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
        level, length = levels(as_chunks(samples)), n_chunks(thresholds.FRESH_HEARING)
        doubtful = []
        for stretch in (slice(first, first + length) for first in range(0, len(voice), length)):
            if voice[stretch].max() >= thresholds.SURE_VOICE:
                self._speech_level = level[stretch][voice[stretch] >= thresholds.SURE_VOICE].max()
            elif level[stretch].max() >= thresholds.REPEAT_LEVEL * self._speech_level:
                doubtful.append(stretch)
        hearings = await together(
            VoiceDetector(self._engine).detect(samples[each.start * CHUNK : each.stop * CHUNK])
            for each in doubtful
        )
        voice = voice.copy()
        for stretch, fresh in zip(doubtful, hearings, strict=True):
            if fresh.max() >= thresholds.SURE_VOICE:
                voice[stretch] = np.maximum(voice[stretch], fresh)
        return voice
