"""A second hearing for the words that matched nothing: were they said, and if so, when?

The model leaves out fillers and repeats, mishears names, and writes numbers its own way. So the
script's words are put to it as the text of that stretch of speech. Its attention gives their times,
and its probabilities tell a line that was misheard from one that nobody read. The stretches are
short, and many are spliced into one window.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex

from whisper_gpu.audio import N_SAMPLES, SAMPLE_RATE
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.engine import Engine
from whisper_gpu.engine.window import Alignment
from whisper_gpu.results import Word
from whisper_gpu.text.scripts import UNSPACED
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.speech.excerpt import CHUNK_SECONDS, Excerpt
from whisper_gpu.transcription.speech.finder import open_window
from whisper_gpu.transcription.tasks import LATER, read_ahead, start_within, task_group
from whisper_gpu.transcription.timing.segments import TIMESTAMP_SECONDS
from whisper_gpu.transcription.timing.words import trim_to_speech

from . import thresholds
from .doubts import Stretch
from .pauses import fit_to_speech
from .script import ScriptWord
from .speech import SavedSpeech

_WINDOW = N_SAMPLES // CHUNK  # chunks
# A word from its first letter to its last, and the mark that ends its clause, if there is one.
_WORD_AND_MARK = regex.compile(r"(?s)([\p{L}\p{M}\p{N}](?:.*[\p{L}\p{M}\p{N}])?)(?:.*?(\p{Term}))?")


class _Tokens(NamedTuple):
    word: list[int]
    mark: list[int]  # it takes the pause after the word


class _Forced(NamedTuple):
    word: Word
    scores: list[float]  # the log-probability of each of its tokens


async def force_stretches(
    engine: Engine, stretches: list[Stretch], speech: SavedSpeech, language: str
) -> None:
    """Give times to the phrases that prove to be spoken."""
    prompt = engine.tokenizer.sot_sequence(language, "transcribe")

    async def force(own: list[Stretch], tokens: list[_Tokens]) -> None:
        parts = [speech.read(stretch.chunks) for stretch in own]
        excerpt = Excerpt(
            np.concatenate([p.chunks for p in parts]), np.concatenate([p.info for p in parts])
        )
        text = [token for word, mark in tokens for token in word + mark]
        async with open_window(engine, excerpt, 1, LATER) as window:
            alignment = await window.align(prompt, text, excerpt.n_frames)
        forced = _forced_words(
            [word for stretch in own for word in stretch.words], tokens, alignment
        )
        trim_to_speech(excerpt, [each.word for each in forced])

        results, offset = iter(forced), 0.0
        for stretch, part in zip(own, parts, strict=True):
            its = list(islice(results, len(stretch.words)))
            for word, _ in its:
                word.start, word.end = (
                    _on_recording(part, t - offset) for t in (word.start, word.end)
                )
            fit_to_speech([each.word for each in its], speech.bursts)
            _settle(stretch, iter(its[len(stretch.before) :]))
            offset += len(part) * CHUNK_SECONDS

    async with task_group() as group:
        room = engine.config.n_text_ctx - len(prompt) - 2  # for no-timestamps and end-of-text
        for contents in _windows(stretches, engine.tokenizer, room):
            await start_within(read_ahead(engine), group, partial(force, *contents))


def _windows(
    stretches: list[Stretch], tokenizer: Tokenizer, room: int
) -> Iterator[tuple[list[Stretch], list[_Tokens]]]:
    """As many stretches as fit share a window. One that fits no window is left out."""
    own: list[Stretch] = []
    tokens: list[_Tokens] = []
    n_chunks = n_tokens = 0
    for stretch in stretches:
        if len(stretch.chunks) > _WINDOW:
            continue
        its = [_encode(tokenizer, word) for word in stretch.words]
        if (length := sum(len(word + mark) for word, mark in its)) > room:
            continue
        if n_chunks + len(stretch.chunks) > _WINDOW or n_tokens + length > room:
            yield own, tokens
            own, tokens, n_chunks, n_tokens = [], [], 0, 0
        own.append(stretch)
        tokens += its
        n_chunks, n_tokens = n_chunks + len(stretch.chunks), n_tokens + length
    if own:
        yield own, tokens


def _encode(tokenizer: Tokenizer, word: ScriptWord) -> _Tokens:
    """As the model would write it: not in capitals, and without quotes or bullets."""
    spelling, mark = _WORD_AND_MARK.search(word.text).groups("")
    space = "" if UNSPACED.match(spelling) else " "
    spelling = spelling.lower() if spelling.isupper() and spelling[1:] else spelling
    return _Tokens(tokenizer.encode(space + spelling), tokenizer.encode(mark))


def _forced_words(
    words: list[ScriptWord], tokens: list[_Tokens], alignment: Alignment
) -> list[_Forced]:
    """On the window's clock."""
    forced, first = [], 0
    for word, own in zip(words, tokens, strict=True):
        stop = first + len(own.word)
        start, end = (alignment.starts[index] * TIMESTAMP_SECONDS for index in (first, stop))
        probabilities = alignment.probabilities[first:stop]
        scores = [math.log(max(each, 1e-9)) for each in probabilities]
        forced.append(_Forced(Word(word.text, start, end, fmean(probabilities)), scores))
        first = stop + len(own.mark)
    return forced


def _on_recording(part: Excerpt, time: float) -> float:
    time = min(max(time, 0), part.duration)
    chunk = min(int(time / CHUNK_SECONDS), len(part) - 1)
    return int(part.info["start"][chunk]) / SAMPLE_RATE + time - chunk * CHUNK_SECONDS


def _settle(stretch: Stretch, results: Iterator[_Forced]) -> None:
    """`results` starts with the first word in doubt."""
    spoken: list[ScriptWord] = []
    for phrase in stretch.phrases:
        own = list(islice(results, len(phrase.words)))
        score = fmean(score for each in own for score in each.scores)
        if phrase.is_fragment or score >= thresholds.LIKELY:
            for word, (timed, _) in zip(phrase.words, own, strict=True):
                word.start, word.end = timed.start, timed.end
                word.probability, word.is_spoken = timed.probability, True
            spoken += phrase.words
    if not spoken:
        return

    # The neighbours were first timed without these words, and may have taken their time.
    earliest, latest = 0.0, math.inf
    for last in stretch.before[-1:]:
        earliest = last.end = max(min(last.end, spoken[0].start), (last.start + last.end) / 2)
    for following in stretch.after[:1]:
        limit = following.end - thresholds.SHORTEST_WORD * len(following.key)
        latest = following.start = max(following.start, min(spoken[-1].end, limit))
    for word in spoken:
        word.start, word.end = (min(max(t, earliest), latest) for t in (word.start, word.end))
