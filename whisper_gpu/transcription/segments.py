"""From a window's tokens to its segments."""

import codecs
from itertools import pairwise

from whisper_gpu.results import Segment
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.decoding import TIMESTAMP_SECONDS, Attempt, text_tokens


def split_at_timestamps(tokenizer: Tokenizer, tokens: list[int]) -> list[list[int]]:
    """Cut between adjacent timestamps. All runs but the last are then complete segments."""
    begin = tokenizer.timestamp_begin
    cuts = [i for i in range(1, len(tokens)) if tokens[i] >= begin and tokens[i - 1] >= begin]
    return [tokens[first:stop] for first, stop in pairwise([0, *cuts, len(tokens)])]


def is_closed(tokenizer: Tokenizer, run: list[int]) -> bool:
    """Whether a run ends with text and then a timestamp."""
    return len(run) >= 2 and run[-2] < tokenizer.timestamp_begin <= run[-1]


def seconds(tokenizer: Tokenizer, token: int) -> float:
    """A timestamp's time in its window; 0 for any other token."""
    return max(token - tokenizer.timestamp_begin, 0) * TIMESTAMP_SECONDS


def make_segments(
    tokenizer: Tokenizer,
    attempt: Attempt,
    seek: int,
    spans: list[tuple[float, float, list[int]]],
) -> list[Segment]:
    """A segment for each start, end and run of tokens.

    A character whose bytes straddle two runs goes whole to the later one.
    """
    utf8 = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    return [
        Segment(
            seek=seek,
            start=start,
            end=end,
            text=utf8.decode(tokenizer.to_bytes(text_tokens(tokenizer, run))),
            tokens=run,
            temperature=attempt.temperature,
            avg_logprob=attempt.hypothesis.avg_logprob,
            compression_ratio=attempt.compression_ratio,
            no_speech_prob=attempt.hypothesis.no_speech_prob,
        )
        for start, end, run in spans
    ]
