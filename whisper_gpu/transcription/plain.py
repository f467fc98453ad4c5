"""The first try at a window: text without timestamps, placed by its alignment.

The model hears better without timestamp tokens and needs fewer steps, but it can then skip a
sentence and leave no sign of it. The alignment shows whether it did.
"""

import asyncio
from typing import NamedTuple

import numpy as np

from whisper_gpu.engine import Engine, Window
from whisper_gpu.engine.window import Alignment
from whisper_gpu.options import Options
from whisper_gpu.results import Segment
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.decoding import TIMESTAMP_SECONDS, Attempt, Decoder, text_tokens
from whisper_gpu.transcription.excerpt import CHUNK_SECONDS, Excerpt
from whisper_gpu.transcription.phrasing import SLOWEST_BYTE, phrases, spoken_size
from whisper_gpu.transcription.segments import make_segments

# A gap of eight tokens nearly always exceeds this, as may a long "um" that the model leaves out.
# A false alarm costs only a second decoding.
_TOLERATED = 0.8  # seconds of speech beyond what a run of tokens takes when spoken slowly
_SLOW = 1.5  # times the window's mean seconds for a byte of text
_DOUBTFUL = -0.25  # mean log-probability; clean speech is seldom below it


class Link(NamedTuple):
    """An excerpt's place in its recording: the text tokens first heard before it, and in it."""

    before: asyncio.Future[list[int]] | None
    own: asyncio.Future[list[int]]

    @classmethod
    def after(cls, previous: "Link | None") -> "Link":
        return cls(previous.own if previous else None, asyncio.get_running_loop().create_future())

    def pass_on(self, text: list[int]) -> None:
        if not self.own.done():
            self.own.set_result(text)

    async def history(self) -> list[int]:
        """The earlier window opened first, so waiting for it cannot deadlock."""
        return await self.before if self.before else []


class PlainReader:
    def __init__(self, engine: Engine, decoder: Decoder, options: Options) -> None:
        self._tokenizer, self._decoder, self._options = engine.tokenizer, decoder, options
        config = engine.config
        n_upper_heads = (config.n_text_layer - config.n_text_layer // 2) * config.n_head
        # The alignment is not trusted for a translation, or from a checkpoint that names no heads
        # for it. Without the voice filter, there may be words where no speech was detected.
        self._is_usable = (
            options.task == "transcribe"
            and len(config.alignment_heads) != n_upper_heads
            and options.vad_filter
            and not options.without_timestamps
        )

    async def read(
        self, window: Window, excerpt: Excerpt, language: str, link: Link
    ) -> tuple[list[Segment], Alignment] | None:
        """None unless the text is sound and covers the speech."""
        if not self._is_usable:
            return None
        tokenizer = self._tokenizer
        attempt = await self._hear(window, excerpt, language, history=[])
        text = text_tokens(tokenizer, attempt.hypothesis.tokens) if attempt else []
        link.pass_on(text)
        if not attempt:
            return None
        is_doubtful = attempt.hypothesis.avg_logprob < _DOUBTFUL
        may_look_back = self._options.condition_on_previous_text is not False
        if is_doubtful and may_look_back and (history := await link.history()):
            attempt = await self._hear(window, excerpt, language, history) or attempt
            text = text_tokens(tokenizer, attempt.hypothesis.tokens)
        sot_sequence = tokenizer.sot_sequence(language, self._options.task)
        for_words = self._options.word_timestamps or self._options.subtitle_timing
        alignment = await window.align(
            sot_sequence, text, excerpt.n_frames, with_probabilities=for_words
        )
        times = [frame * TIMESTAMP_SECONDS for frame in alignment.starts]
        if not covers_speech(tokenizer, excerpt, text, times):
            return None
        spans = phrases(tokenizer, excerpt, text, times)
        return make_segments(tokenizer, attempt, excerpt.seek, spans), alignment

    async def _hear(
        self, window: Window, excerpt: Excerpt, language: str, history: list[int]
    ) -> Attempt | None:
        tokenizer, decoder = self._tokenizer, self._decoder
        carried = decoder.initial_prompt
        prompt = decoder.prompt(language, carried=carried, history=history, timestamps=False)
        attempt = await decoder.attempt(window, prompt, 0, excerpt.seek, stop_loops=True)
        is_unsound = (
            attempt.hypothesis.ending != "end_of_text"
            or not tokenizer.to_bytes(text_tokens(tokenizer, attempt.hypothesis.tokens)).strip()
            or decoder.is_repetitive(attempt)
            or decoder.is_unsure(attempt)
            or decoder.is_silence(attempt)
        )
        return None if is_unsound else attempt


def covers_speech(
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> bool:
    if not text:
        return excerpt.speech_seconds() <= _TOLERATED
    return _unexplained_speech(tokenizer, excerpt, text, times) <= _TOLERATED


def _unexplained_speech(
    tokenizer: Tokenizer, excerpt: Excerpt, text: list[int], times: list[float]
) -> float:
    """The most seconds by which the speech under any run of tokens outlasts their text."""
    written = np.cumsum([0, *map(spoken_size, tokenizer.pieces(text)), 0])
    edges = np.round(np.array([0, *times[1:], np.inf]) / CHUNK_SECONDS).clip(max=len(excerpt))
    spoken = np.cumsum(np.append(0, excerpt.speaking))[edges.astype(int)] * CHUNK_SECONDS
    # The mean is too high when much was skipped, hence the fixed bound.
    surplus = spoken - written * min(_SLOW * spoken[-1] / written[-1], SLOWEST_BYTE)
    return float((surplus - np.minimum.accumulate(surplus)).max())
