"""Asking the engine for a decoding: the options as prompts and searches. Every mode uses this."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass

from whisper_gpu.engine import Engine, Window
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, Prompt
from whisper_gpu.results import Segment
from whisper_gpu.search.request import Search
from whisper_gpu.search.terms import term_tree
from whisper_gpu.text.tokens import decode_pieces
from whisper_gpu.tokenizer import Tokenizer

from ..timing.alignment import WindowAligner
from ..timing.segments import TIMESTAMP_SECONDS, Span
from .counts import Counts
from .faults import Attempt, is_looping, judge

_LONGEST_START = 4  # tokens: start-of-transcript, language, task and no-timestamps


class DecodingPlan:
    """What the windows of one recording share. It refuses options that do not suit the model."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self.engine, self.tokenizer, self.options = engine, engine.tokenizer, options
        self.counts = Counts()
        self.half_context = half = engine.config.n_text_ctx // 2  # tokens, for prompt and for text
        self.suppress = _suppressed(self.tokenizer, options.suppress_tokens)
        self.widths = [options.best_of if t else options.beam_size for t in options.temperature]
        self.max_width = max(self.widths)
        self.initial_prompt = _encode(self.tokenizer, "initial_prompt", options.initial_prompt)
        self.prefix = _encode(self.tokenizer, "prefix", options.prefix)
        if options.sample_len and options.sample_len < half:
            self.prefix = self.prefix[options.sample_len - half :]
        self.terms = term_tree(self.tokenizer, options.hotwords) if options.hotwords else None
        _check_length("prefix", self.prefix, half - _LONGEST_START)


@dataclass(frozen=True)
class WindowDecoder:
    """Makes attempts at one open window."""

    plan: DecodingPlan
    window: Window
    language: str
    seek: int  # the window's first mel frame in the recording, which also seeds its sampling
    speech_seconds: float = 0.0  # according to the voice detector, if it was asked

    def prompt(
        self, carried: Sequence[int], history: Sequence[int] = (), *, timestamps: bool = True
    ) -> tuple[int, ...]:
        """As much of the end of `carried`, and then of `history`, as fits."""
        tokenizer, options = self.plan.tokenizer, self.plan.options
        earlier: list[int] = []
        for tokens in (carried, history):
            room = self.plan.half_context - 1 - len(earlier)
            earlier += tokens[max(len(tokens) - room, 0) :]
        return (
            *([tokenizer.sot_prev, *earlier] if earlier else []),
            *tokenizer.sot_sequence(self.language, options.task),
            *([] if timestamps and not options.without_timestamps else [tokenizer.no_timestamps]),
        )

    async def attempt(
        self,
        prompt: tuple[int, ...],
        number: int = 0,
        *,
        stop_loops: bool = True,
        may_be_blank: bool = False,
    ) -> Attempt:
        """Decode at the temperature with that number, and judge the result."""
        plan, tokenizer, options = self.plan, self.plan.tokenizer, self.plan.options
        temperature = options.temperature[number]
        limit = options.max_initial_timestamp  # as in openai-whisper, 0 means no limit
        search = Search(
            prompt=prompt,
            width=plan.widths[number],
            temperature=temperature,
            patience=options.patience if temperature == 0 else 1.0,
            length_penalty=options.length_penalty,
            seed=random.Random(f"{options.seed}/{self.seek}/{number}").getrandbits(63),
            max_tokens=min(options.sample_len or plan.half_context, 2 * plan.half_context),
            suppress=plan.suppress,
            terms=plan.terms,
            suppress_blank=options.suppress_blank and not may_be_blank,
            timestamps=tokenizer.no_timestamps not in prompt,
            max_initial_timestamp=round(limit / TIMESTAMP_SECONDS) if limit else None,
            abandon=functools.partial(is_looping, eot=tokenizer.eot) if stop_loops else None,
        )
        plan.counts.decodings += 1
        hypothesis = await self.window.decode(search)
        return judge(tokenizer, options, hypothesis, temperature, self.speech_seconds)

    async def continue_from(self, text: Sequence[int]) -> Attempt | None:
        """What follows this text in the window, or None if the decoder has no room for it.

        It asks for no timestamps. With them, the model leaves out a last segment that it thinks
        unfinished, and without them it goes on to the end of the audio.
        """
        prompt = (*self.prompt(self.plan.initial_prompt, timestamps=False), *text)
        if len(prompt) >= 2 * self.plan.half_context:
            return None
        return await self.attempt(prompt, may_be_blank=True)

    def segments(self, attempt: Attempt, spans: list[Span]) -> list[Segment]:
        """A segment for each span of the attempt's tokens."""
        texts = decode_pieces(self.plan.tokenizer.to_bytes(tokens) for *_, tokens in spans)
        return [
            Segment(
                seek=self.seek,
                start=start,
                end=end,
                text=text,
                tokens=tokens,
                temperature=attempt.temperature,
                avg_logprob=attempt.hypothesis.avg_logprob,
                compression_ratio=attempt.compression_ratio,
                no_speech_prob=attempt.hypothesis.no_speech_prob,
                language=self.language if self.plan.options.multilingual else None,
            )
            for (start, end, tokens), text in zip(spans, texts, strict=True)
        ]

    def aligner(self, n_frames: int, context: Sequence[int] = ()) -> WindowAligner:
        tokenizer, options = self.plan.tokenizer, self.plan.options
        return WindowAligner(self.window, tokenizer, options, self.language, n_frames, context)


def _encode(tokenizer: Tokenizer, name: str, prompt: Prompt | None) -> list[int]:
    if isinstance(prompt, str):
        return tokenizer.encode(" " + prompt.strip()) if prompt else []
    for token in prompt or ():
        if tokenizer.eot <= token < tokenizer.timestamp_begin or token >= tokenizer.n_vocab:
            raise OptionError(f"{name} holds token {token}: give text or timestamp tokens only")
    return list(prompt or ())


def _check_length(name: str, tokens: list[int], limit: int) -> None:
    if len(tokens) > limit:
        raise OptionError(f"{name} takes {len(tokens)} tokens and {limit} fit: shorten it")


def _suppressed(tokenizer: Tokenizer, listed: tuple[int, ...]) -> frozenset[int]:
    """The listed tokens, where -1 stands for the non-speech symbols, and the prompt's own."""
    if not listed:
        return frozenset()
    if max(listed) >= tokenizer.n_vocab:
        raise OptionError(
            f"suppress_tokens holds {max(listed)}: this model's ids end at {tokenizer.n_vocab - 1}"
        )
    control = {tokenizer.sot, tokenizer.sot_prev, tokenizer.sot_lm, tokenizer.no_speech}
    control |= {tokenizer.transcribe, tokenizer.translate}
    symbols = tokenizer.non_speech_tokens if -1 in listed else frozenset()
    return symbols | control | {token for token in listed if token >= 0}
