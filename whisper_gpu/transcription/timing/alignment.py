"""Aligning a window's text with its audio, and all that then happens to the times."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whisper_gpu.engine import Window
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, timed_words
from whisper_gpu.tokenizer import Tokenizer

from ..speech.excerpt import Excerpt
from . import splices, words
from .bounds import fit_segments_to_words
from .hallucinations import without_hallucinations
from .segments import TIMESTAMP_SECONDS, rejoin_names, text_tokens


@dataclass
class WindowAligner:
    """Aligns text with one open window. Each text is aligned once, however many steps ask."""

    window: Window
    tokenizer: Tokenizer
    options: Options
    language: str
    n_frames: int  # the mel frames that hold audio
    context: Sequence[int] = ()  # tokens that are spoken before the text, and need no times
    _known: dict[tuple[int, ...], words.TokenTimes] = field(default_factory=dict)

    @property
    def wants_words(self) -> bool:
        return self.options.word_timestamps or self.options.subtitle_timing

    async def align(self, text: Sequence[int]) -> words.TokenTimes:
        if (key := tuple(text)) not in self._known:
            alignment = await self.window.align(
                self.tokenizer.sot_sequence(self.language, self.options.task),
                [*self.context, *text],
                self.n_frames,
                with_probabilities=self.wants_words,
            )
            skipped = len(self.context)
            starts = [frame * TIMESTAMP_SECONDS for frame in alignment.starts[skipped:]]
            self._known[key] = words.TokenTimes(starts, alignment.probabilities[skipped:])
        return self._known[key]

    async def time_words(
        self, segments: Sequence[Segment], *, offset: float = 0.0, last_speech: float = 0.0
    ) -> None:
        """Give the window's segments their words, and leave the segments' own times alone.

        The window starts at `offset`, and the speech before it ended at `last_speech`. Both are
        seconds on the segments' clock.
        """
        tokenizer, options = self.tokenizer, self.options
        texts = [text_tokens(tokenizer, segment.tokens) for segment in segments]
        text = [token for tokens in texts for token in tokens]
        times = await self.align(text) if text else words.TokenTimes([], [])
        pieces = [tokenizer.pieces(tokens) for tokens in texts]
        timed = words.make_words(pieces, times, offset, self.language, options.task)
        words.refine(timed, segments, options, last_speech, offset, self.n_frames)
        probabilities = iter(times.probabilities)
        for segment, its_words, its_pieces in zip(segments, timed, pieces, strict=True):
            segment._scored_tokens = [(piece, next(probabilities)) for piece in its_pieces]
            if options.word_timestamps:
                segment.words = its_words
            else:
                segment._cue_words = its_words


async def time_segments(
    aligner: WindowAligner,
    excerpt: Excerpt,
    segments: list[Segment],
    missed: Sequence[Excerpt] = (),
) -> list[Segment]:
    """An excerpt's segments with their final times, on the recording's clock.

    `missed` are the parts of the excerpt that the segments leave out.
    """
    tokenizer, options = aligner.tokenizer, aligner.options
    segments = rejoin_names(segments, aligner.language)
    if any(splices.splices_inside(excerpt, segment) for segment in segments):
        times = await aligner.align([t for s in segments for t in text_tokens(tokenizer, s.tokens)])
        segments = splices.split_at_splices(tokenizer, excerpt, segments, times.starts)
    if aligner.wants_words:
        await aligner.time_words(segments)
        words.keep_out_of(missed, excerpt, segments)
        if (silence := options.hallucination_silence_threshold) is not None:
            segments = without_hallucinations(excerpt, segments, silence)
        if options.vad_filter:
            words.trim_to_speech(excerpt, [word for s in segments for word in timed_words(s)])
    splices.move_to_recording(excerpt, segments)
    fit_segments_to_words(segments)
    return segments
