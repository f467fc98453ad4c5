"""What both modes ask of the engine for a window, and how they judge an answer."""

import dataclasses
import functools
import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_gpu.engine import Engine, Window
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, Prompt
from whisper_gpu.search.request import Hypothesis, Search
from whisper_gpu.tokenizer import Tokenizer
from whisper_gpu.transcription.loops import is_looping

TIMESTAMP_SECONDS = 0.02
_LONGEST_START = 4  # sot, language, task, notimestamps


@dataclass(frozen=True)
class Attempt:
    """One decoding of a window."""

    hypothesis: Hypothesis
    temperature: float
    compression_ratio: float


class Decoder:
    """Turns the options into searches for one model, refusing those that do not suit it."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self._tokenizer, self._options = engine.tokenizer, options
        self._half_context = engine.config.n_text_ctx // 2
        self._suppress = _suppressed(engine.tokenizer, options.suppress_tokens)
        self.max_width = max(self._width(temperature) for temperature in options.temperature)
        self.initial_prompt = self._encode("initial_prompt", options.initial_prompt)
        self.prefix = self._encode("prefix", options.prefix)
        if options.sample_len and options.sample_len < self._half_context:
            self.prefix = self.prefix[options.sample_len - self._half_context :]
        self._hotwords = self._encode("hotwords", options.hotwords or None)
        _check_length("prefix", self.prefix, self._half_context - _LONGEST_START)
        _check_length("hotwords", self._hotwords, self._half_context - 1)

    def prompt(
        self,
        language: str,
        *,
        carried: Sequence[int],
        history: Sequence[int] = (),
        timestamps: bool = True,
    ) -> tuple[int, ...]:
        """Hotwords, then as much of the end of `carried`, and then of `history`, as fits."""
        tokenizer, context = self._tokenizer, list(self._hotwords)
        for tokens in (carried, history):
            room = self._half_context - 1 - len(context)
            context += tokens[max(len(tokens) - room, 0) :]
        timestamps = timestamps and not self._options.without_timestamps
        return (
            *([tokenizer.sot_prev, *context] if context else []),
            *tokenizer.sot_sequence(language, self._options.task),
            *([] if timestamps else [tokenizer.no_timestamps]),
        )

    async def attempt(
        self, window: Window, prompt: tuple[int, ...], number: int, seek: int, *, stop_loops: bool
    ) -> Attempt:
        """Decode at the temperature of that number. `seek` gives the window its own draws."""
        return await self._run(window, self._search(prompt, number, seek, stop_loops))

    async def resume(
        self, window: Window, language: str, said: Sequence[int], seek: int
    ) -> Attempt | None:
        """What follows the text `said` in the window; None if the decoder has no room for it.

        With timestamps, the model leaves out a last segment that it thinks unfinished. Without
        them it goes on to the end of the audio.
        """
        prompt = (*self.prompt(language, carried=self.initial_prompt, timestamps=False), *said)
        if len(prompt) >= 2 * self._half_context:
            return None
        search = self._search(prompt, 0, seek, stop_loops=True)
        return await self._run(window, dataclasses.replace(search, suppress_blank=False))

    def _search(self, prompt: tuple[int, ...], number: int, seek: int, stop_loops: bool) -> Search:
        options, temperature = self._options, self._options.temperature[number]
        first_timestamp = options.max_initial_timestamp
        return Search(
            prompt=prompt,
            width=self._width(temperature),
            temperature=temperature,
            patience=options.patience if temperature == 0 else 1.0,
            length_penalty=options.length_penalty,
            seed=random.Random(f"{options.seed}/{seek}/{number}").getrandbits(63),
            max_tokens=min(options.sample_len or self._half_context, 2 * self._half_context),
            suppress=self._suppress,
            suppress_blank=options.suppress_blank,
            timestamps=self._tokenizer.no_timestamps not in prompt,
            # As in openai-whisper, 0 lifts the limit.
            max_initial_timestamp=(
                round(first_timestamp / TIMESTAMP_SECONDS) if first_timestamp else None
            ),
            abandon=functools.partial(is_looping, eot=self._tokenizer.eot) if stop_loops else None,
        )

    async def _run(self, window: Window, search: Search) -> Attempt:
        hypothesis = await window.decode(search)
        text = self._tokenizer.decode(text_tokens(self._tokenizer, hypothesis.tokens))
        return Attempt(hypothesis, search.temperature, _compression_ratio(text))

    def is_repetitive(self, attempt: Attempt) -> bool:
        limit = self._options.compression_ratio_threshold
        return limit is not None and attempt.compression_ratio > limit

    def is_unsure(self, attempt: Attempt) -> bool:
        limit = self._options.logprob_threshold
        return limit is not None and attempt.hypothesis.avg_logprob < limit

    def is_silence(self, attempt: Attempt) -> bool:
        """The model expects no speech, and has no confident text to set against that."""
        limit = self._options.no_speech_threshold
        if limit is None or attempt.hypothesis.no_speech_prob <= limit:
            return False
        return self._options.logprob_threshold is None or self.is_unsure(attempt)

    def _width(self, temperature: float) -> int:
        return self._options.beam_size if temperature == 0 else self._options.best_of

    def _encode(self, name: str, prompt: Prompt | None) -> list[int]:
        tokenizer = self._tokenizer
        if isinstance(prompt, str):
            return tokenizer.encode(" " + prompt.strip()) if prompt else []
        for token in prompt or ():
            if tokenizer.eot <= token < tokenizer.timestamp_begin or token >= tokenizer.n_vocab:
                raise OptionError(f"{name} holds token {token}: give text or timestamp tokens only")
        return list(prompt or ())


def text_tokens(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[int]:
    eot = tokenizer.eot
    return [token for token in tokens if token < eot]


def _compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))


def _check_length(name: str, tokens: list[int], limit: int) -> None:
    if len(tokens) > limit:
        raise OptionError(f"{name} takes {len(tokens)} tokens and {limit} fit: shorten it")


def _suppressed(tokenizer: Tokenizer, listed: tuple[int, ...]) -> frozenset[int]:
    if not listed:
        return frozenset()
    if max(listed) >= tokenizer.n_vocab:
        raise OptionError(
            f"suppress_tokens holds {max(listed)}: this model's ids end at {tokenizer.n_vocab - 1}"
        )
    control = {
        tokenizer.sot,
        tokenizer.sot_prev,
        tokenizer.sot_lm,
        tokenizer.transcribe,
        tokenizer.translate,
        tokenizer.no_speech,
    }
    symbols = tokenizer.non_speech_tokens if -1 in listed else frozenset()
    return symbols | control | {token for token in listed if token >= 0}
