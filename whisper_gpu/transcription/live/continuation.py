"""One decoding of a live buffer.

The decoder is given the committed words and goes on from them. It therefore takes only a few
steps and cannot contradict them, so two texts never have to be merged.
"""

import dataclasses
from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple

from whisper_gpu.engine import Window
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.text.tokens import decode_pieces
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import CHUNK_SECONDS
from ..timing.bounds import fit_segments_to_words
from ..timing.segments import text_tokens
from ..timing.splices import move_to_recording
from ..timing.words import trim_to_speech
from ..window.attempts import DecodingPlan, WindowDecoder
from ..window.coverage import unexplained_speech
from ..window.faults import REJECTS_LIVE, Fault
from . import thresholds
from .buffer import SpeechBuffer
from .captions import WordSegment


class Continuation(NamedTuple):
    words: list[WordSegment]  # those after the committed ones, on the stream's clock
    is_acceptable: bool  # they have no fault, and they cover the pending speech


async def continue_text(
    plan: DecodingPlan, window: Window, buffer: SpeechBuffer, language: str
) -> Continuation:
    """`window` holds the buffer's audio."""
    tokenizer, audio = plan.tokenizer, buffer.audio
    decoder = WindowDecoder(plan, window, language, audio.seek, audio.speech_seconds())
    context = [token for word in buffer.context for token in word.tokens]
    plan.counts.windows += 1
    attempt = await decoder.continue_from(context)
    if not attempt or attempt.faults & REJECTS_LIVE:
        return Continuation([], is_acceptable=False)
    if Fault.EMPTY in attempt.faults:
        return Continuation([], buffer.pending.speech_seconds() <= thresholds.UNEXPLAINED_SPEECH)

    aligner, start = decoder.aligner(audio.n_frames, context), buffer.n_committed * CHUNK_SECONDS
    [segment] = decoder.segments(attempt, [(start, audio.duration, attempt.text)])
    await aligner.time_words([segment], last_speech=start)
    trim_to_speech(audio, timed_words(segment))
    words = split_into_words(tokenizer, segment)
    move_to_recording(audio, words)
    if plan.options.task == "translate":  # its alignment cannot show whether speech was skipped
        return Continuation(words, is_acceptable=True)
    times = [max(time - start, 0) for time in (await aligner.align(attempt.text)).starts]
    unexplained = unexplained_speech(tokenizer, buffer.pending, attempt.text, times)
    return Continuation(words, unexplained.anywhere <= thresholds.UNEXPLAINED_SPEECH)


def split_into_words(tokenizer: Tokenizer, segment: Segment) -> list[WordSegment]:
    tokens, words = text_tokens(tokenizer, segment.tokens), timed_words(segment)
    if not words:
        return []
    # Both count characters, so a word ends with the first token that reaches its end.
    token_ends = list(accumulate(map(len, decode_pieces(tokenizer.pieces(tokens)))))
    word_ends = accumulate(len(word.word) for word in words[:-1])
    cuts = [0, *(bisect_left(token_ends, end) + 1 for end in word_ends), len(tokens)]
    parts = [
        dataclasses.replace(segment, text=word.word, tokens=tokens[first:stop], words=[word])
        for word, (first, stop) in zip(words, pairwise(cuts), strict=True)
    ]
    fit_segments_to_words(parts)
    return parts
