"""Checking a window's text against its speech, to find what must be decoded again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whisper_gpu.results import Segment, timed_words
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.decoding import Attempt, text_tokens
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt, n_chunks, runs
from whisper_gpu.transcription.loops import without_loop
from whisper_gpu.transcription.segments import (
    is_closed,
    make_segments,
    seconds,
    split_at_timestamps,
)

# Seconds of speech that may lie outside every segment. Timestamps are loose, and decoding again
# what the text does cover would say it twice.
TOLERATED = 1.0
_TOLERATED_WHEN_CUT_SHORT = 0.15  # after the last segment, when the model said there is more
_SHORTEST_REST = 1.0  # seconds; the same for audio that is kept though it is not speech
# When the model skips a sentence, it may stretch a segment's times over it. Read English has about
# four tokens to a second of speech, and other languages have more.
_SLOWEST_SPEECH = 2.5  # tokens a second
_TOLERATED_IN_SEGMENT = 2.0  # seconds of speech beyond what its tokens take at that rate


@dataclass(frozen=True)
class Reading:
    """What an attempt says about an excerpt, on the excerpt's clock."""

    segments: list[Segment]
    is_cut_short: bool  # the model stopped before the end of what it heard


def read_attempt(
    tokenizer: Tokenizer, attempt: Attempt, excerpt: Excerpt, *, keep_unfinished: bool
) -> Reading:
    """Without `keep_unfinished`, text that a limit or a loop broke off is left out."""
    hypothesis = attempt.hypothesis
    ended = hypothesis.ending == "end_of_text"
    tokens = hypothesis.tokens if ended else without_loop(hypothesis.tokens, tokenizer.eot)
    *closed, last = split_at_timestamps(tokenizer, tokens)
    if is_closed(tokenizer, last):
        closed, last = [*closed, last], []
    spans = [(seconds(tokenizer, run[0]), seconds(tokenizer, run[-1]), run) for run in closed]
    has_open_text = bool(text_tokens(tokenizer, last))
    if has_open_text and (ended or keep_unfinished):
        spans.append((seconds(tokenizer, last[0]), excerpt.duration, last))
    segments = make_segments(tokenizer, attempt, excerpt.seek, spans)
    return Reading(
        [segment for segment in segments if segment.text.strip()],
        is_cut_short=not ended or (bool(last) and not has_open_text),
    )


def is_sparse(tokenizer: Tokenizer, excerpt: Excerpt, segment: Segment) -> bool:
    """Whether the segment has too little text for the speech between its times."""
    explained = len(text_tokens(tokenizer, segment.tokens)) / _SLOWEST_SPEECH
    return excerpt.speech_seconds(segment.start, segment.end) - explained > _TOLERATED_IN_SEGMENT


def uncovered(excerpt: Excerpt, reading: Reading, *, keep_all_audio: bool) -> list[Excerpt]:
    """The parts of the excerpt that hold speech and have no text."""
    covered = np.zeros(len(excerpt), bool)
    for segment in reading.segments:
        covered[n_chunks(segment.start) : n_chunks(segment.end)] = True
    parts = []
    for start, stop in runs(~covered):
        part = excerpt[start:stop]
        if reading.is_cut_short and stop == len(excerpt):
            is_missed = part.speech_seconds() > _TOLERATED_WHEN_CUT_SHORT or (
                keep_all_audio and len(part) * CHUNK_SECONDS > _SHORTEST_REST
            )
        else:
            is_missed = part.speech_seconds() > TOLERATED
        if is_missed:
            parts.append(part)
    return parts


def keep_words_out_of(excerpt: Excerpt, missed: Sequence[Excerpt], segments: list[Segment]) -> None:
    """The alignment spreads the words over the whole window, even parts that they do not cover."""
    for part in missed:
        start = int(np.searchsorted(excerpt.facts["start"], part.facts["start"][0])) * CHUNK_SECONDS
        end = start + part.duration
        for segment in segments:
            is_before = segment.start + segment.end < start + end
            earliest, latest = (0.0, start) if is_before else (end, excerpt.duration)
            for word in timed_words(segment):
                word.start = min(max(word.start, earliest), latest)
                word.end = min(max(word.end, earliest), latest)
