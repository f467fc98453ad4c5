"""A second look for speech where the detector found none and a steady sound could hide some.

The model still hears some speech under music that deafens the detector. Notes and machines
hold their pitch for longer than a voice does, so the detector is given such audio again without
whatever is steady in it. That makes other sounds more like speech too, so it must find much more.
"""

import asyncio
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.engine import Engine
from whisper_gpu.options import VadOptions

from . import thresholds
from .detector import VoiceDetector
from .excerpt import CHUNK_SECONDS, as_chunks, levels, n_chunks, runs
from .gate import speaking_chunks

_FRAME = 2 * CHUNK  # samples
_STEP = 4  # frames that share one estimate of the steady sound


class Passage(NamedTuple):
    start: float  # seconds into the block
    end: float
    is_speech: bool  # otherwise it only may be, and is left out


async def unmask(
    engine: Engine, samples: np.ndarray, voice: np.ndarray, vad: VadOptions
) -> tuple[np.ndarray, np.ndarray, list[Passage]]:
    """A block's samples and probabilities with such speech brought out, and where it lies."""
    if not (stretches := _masked_stretches(samples, voice, vad)):
        return samples, voice, []
    samples, voice, passages = samples.copy(), voice.copy(), []
    for first, stop in stretches:
        original, its_voice = samples[first * CHUNK : stop * CHUNK], voice[first:stop]  # views
        cleared = await asyncio.to_thread(_without_steady, original)
        second = await VoiceDetector(engine).detect(cleared)
        speaking = speaking_chunks(second, vad, was_speaking=False)
        found, near = np.zeros_like(speaking), n_chunks(thresholds.NEAR_SPEECH)
        for start, end in _passages(speaking):
            spoken = speaking[start:end].sum() * CHUNK_SECONDS
            certain = (second[start:end] >= thresholds.CERTAIN_VOICE).sum() * CHUNK_SECONDS
            evidence = min(spoken / thresholds.MASKED_SPEECH, certain / thresholds.MASKED_CERTAIN)
            if evidence >= thresholds.MASKED_HINT:
                times = (first + start) * CHUNK_SECONDS, (first + end) * CHUNK_SECONDS
                passages.append(Passage(*times, is_speech=bool(evidence >= 1)))
            found[max(start - near, 0) : end + near] |= evidence >= 1
        np.maximum(its_voice, second, out=its_voice, where=found)
        original += (
            thresholds.CLEARED_SHARE * found.repeat(CHUNK)[: len(original)] * (cleared - original)
        )
    return samples, voice, passages


def _masked_stretches(
    samples: np.ndarray, voice: np.ndarray, vad: VadOptions
) -> list[tuple[int, int]]:
    """Long runs of chunks with no certain speech, whose sound is loud and never lets up."""
    is_speech = voice >= max(thresholds.CERTAIN_VOICE, vad.threshold)
    shortest = n_chunks(thresholds.MASKED_SPEECH)
    if not (
        gaps := [(first, stop) for first, stop in runs(~is_speech) if stop - first >= shortest]
    ):
        return []
    level = levels(as_chunks(samples))
    speech_level = float(np.median(level[is_speech])) if is_speech.any() else 0.0
    faintest = max(thresholds.MASKING_SHARE * speech_level, thresholds.MASKING_LEVEL)
    stretches = []
    for first, stop in gaps:
        around = sliding_window_view(level[first:stop], shortest)[:: n_chunks(0.5)]
        floors, peaks = np.percentile(around, (10, 90), axis=1)
        if ((floors >= thresholds.MASKING_SHARE * peaks) & (peaks >= faintest)).any():
            stretches.append((first, stop))
    return stretches


def _without_steady(samples: np.ndarray) -> np.ndarray:
    """Spectral subtraction of each frequency's running median."""
    window = torch.hann_window(_FRAME)
    spectrum = torch.stft(
        torch.from_numpy(samples), _FRAME, CHUNK, window=window, return_complex=True
    )
    magnitudes, reach = spectrum.abs().numpy(), n_chunks(thresholds.STEADY / 2)
    padded = np.pad(magnitudes, ((0, 0), (reach, reach + _STEP // 2)), "edge")
    around = sliding_window_view(padded, 2 * reach + 1, axis=1)[:, _STEP // 2 :: _STEP]
    steady = np.sort(around)[..., reach].repeat(_STEP, axis=1)[:, : magnitudes.shape[1]]
    gains = (1 - thresholds.OVERSUBTRACTION * steady / (magnitudes + 1e-9)).clip(
        thresholds.LEAST_GAIN
    )
    spectrum *= torch.from_numpy(gains)
    return torch.istft(spectrum, _FRAME, CHUNK, window=window, length=len(samples)).numpy()


def _passages(speaking: np.ndarray) -> list[tuple[int, int]]:
    """Runs of speech, joined across their short pauses."""
    passages: list[tuple[int, int]] = []
    for start, stop in runs(speaking):
        if passages and start - passages[-1][1] < n_chunks(thresholds.MASKED_PAUSE):
            start = passages.pop()[0]
        passages.append((start, stop))
    return passages
