"""Checking a window's text against its speech, to find what the model skipped."""

from typing import NamedTuple

import numpy as np

from whisper_gpu.results import Segment
from whisper_gpu.text.tokens import spoken_length
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import CHUNK_SECONDS, Excerpt, n_chunks, runs
from ..timing.segments import text_tokens
from ..timing.thresholds import SLOWEST_BYTE
from . import thresholds


class Unexplained(NamedTuple):
    """The most seconds of speech that a run of tokens has beyond what slow speech would take."""

    anywhere: float
    at_start: float


def unexplained_speech(
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> Unexplained:
    """`times` says when each token of the aligned text starts."""
    # Up to each token, and then up to the excerpt's end: bytes of text, and seconds of speech.
    written = np.cumsum([0, *map(spoken_length, tokenizer.pieces(text)), 0])
    edges = np.round(np.array([0, *times[1:], np.inf]) / CHUNK_SECONDS).clip(max=len(excerpt))
    spoken = np.cumsum(np.append(0, excerpt.speaking))[edges.astype(int)] * CHUNK_SECONDS
    # The window's own pace seems too slow when much was skipped, hence the fixed bound.
    pace = min(thresholds.SLOW_SPEECH * spoken[-1] / written[-1], SLOWEST_BYTE)
    surplus = spoken - written * pace
    return Unexplained((surplus - np.minimum.accumulate(surplus)).max(), surplus.max())


def is_sparse(tokenizer: Tokenizer, excerpt: Excerpt, segment: Segment) -> bool:
    """Whether the segment has too little text for the speech between its timestamps."""
    explained = len(text_tokens(tokenizer, segment.tokens)) / thresholds.SLOWEST_TOKEN_RATE
    spoken = excerpt.speech_seconds(segment.start, segment.end)
    return spoken - explained > thresholds.UNEXPLAINED_IN_SEGMENT


def uncovered(
    excerpt: Excerpt, segments: list[Segment], *, stopped_early: bool, vad_filter: bool
) -> list[Excerpt]:
    """The parts of the excerpt that hold speech and lie outside every segment."""
    covered = np.zeros(len(excerpt), bool)
    for segment in segments:
        covered[n_chunks(segment.start) : n_chunks(segment.end)] = True
    parts = []
    for start, stop in runs(~covered):
        part = excerpt[start:stop]
        if stopped_early and stop == len(excerpt):
            is_missed = part.speech_seconds() > thresholds.UNCOVERED_END or (
                not vad_filter and len(part) * CHUNK_SECONDS > thresholds.UNCOVERED_AUDIO
            )
        else:
            is_missed = part.speech_seconds() > thresholds.UNCOVERED_SPEECH
        if is_missed:
            parts.append(part)
    return parts
