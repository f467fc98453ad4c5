"""From the frame where each token starts to the times of a window's words.

The alignment gives every frame to some token, so a word next to a pause swallows it. Most of this
module trims such words back to a plausible length, by the rules that openai-whisper uses.
"""

import codecs
import statistics
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Word
from whisper_gpu.tokenizer import Tokenizer

if TYPE_CHECKING:
    from whisper_gpu.engine import Window
    from whisper_gpu.engine.window import Alignment

_MEL_FRAME = 0.01  # seconds
_ALIGNMENT_FRAME = 0.02
_LONGEST_TYPICAL_WORD = 0.7
_SEGMENT_TOLERANCE = 0.5  # how far a word may stick out of its segment before it is distrusted
_UNSPACED_LANGUAGES = frozenset({"zh", "ja", "th", "lo", "my", "yue"})
_SENTENCE_ENDS = frozenset(".!?\u3002\uff01\uff1f")


async def time_words(
    window: "Window",
    tokenizer: Tokenizer,
    segments: Sequence[Segment],
    options: Options,
    *,
    language: str,
    n_frames: int,
    offset: float = 0.0,
    last_speech: float = 0.0,
    alignment: "Alignment | None" = None,
) -> None:
    """Give each of one window's segments its words, and leave the segments' own times alone.

    The window holds `n_frames` mel frames of audio from `offset` on, and the speech before it
    ended at `last_speech`; both are seconds on the segments' clock. The words come out in order
    and inside the window. Without `word_timestamps` they are kept for subtitles only.
    `alignment` is that of the segments' text, if the caller already has it.
    """
    texts = [[token for token in segment.tokens if token < tokenizer.eot] for segment in segments]
    words: list[list[Word]] = [[] for _ in segments]
    if any(texts):
        sot_sequence = tokenizer.sot_sequence(language, options.task)
        tokens = [token for text in texts for token in text]
        alignment = alignment or await window.align(sot_sequence, tokens, n_frames)
        times = [offset + frame * _ALIGNMENT_FRAME for frame in alignment.starts]
        spaced = options.task == "translate" or language not in _UNSPACED_LANGUAGES
        words = _timed_pieces(tokenizer, texts, times, alignment.probabilities, spaced)
        _refine(words, segments, options, last_speech)
        _put_in_order(words, offset, offset + n_frames * _MEL_FRAME)
    for segment, its_words in zip(segments, words, strict=True):
        if options.word_timestamps:
            segment.words = its_words
        else:
            segment._cue_words = its_words


def fit_segments_to_words(segments: Sequence[Segment]) -> None:
    """Make each segment span its words. Words timed only for subtitles have no effect."""
    for segment in segments:
        if segment.words:
            segment.start, segment.end = segment.words[0].start, segment.words[-1].end


def _timed_pieces(
    tokenizer: Tokenizer,
    texts: list[list[int]],
    times: list[float],
    probabilities: Sequence[float],
    spaced: bool,
) -> list[list[Word]]:
    """Each segment's words, with punctuation marks still as words of their own."""
    pieces: list[list[Word]] = []
    base = 0  # index of the segment's first token among the window's
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")  # a character may straddle segments
    for tokens in texts:
        pieces.append([])
        for piece in _split(_whole_characters(tokenizer, tokens, utf8), spaced):
            first, stop = base + piece.first, base + piece.stop
            probability = sum(probabilities[first:stop]) / (stop - first)
            pieces[-1].append(Word(piece.text, times[first], times[stop], probability))
        base += len(tokens)
    return pieces


@dataclass(slots=True)
class _Piece:
    text: str
    first: int  # a range of tokens
    stop: int


def _split(smallest: Iterator[_Piece], spaced: bool) -> list[_Piece]:
    """Cut before spaces and punctuation or, in scripts without spaces, wherever possible."""
    pieces: list[_Piece] = []
    for piece in smallest:
        if pieces and spaced and piece.text[0] != " " and piece.text not in string.punctuation:
            pieces[-1].text += piece.text
            pieces[-1].stop = piece.stop
        else:
            pieces.append(piece)
    return pieces


def _whole_characters(
    tokenizer: Tokenizer, tokens: list[int], utf8: codecs.IncrementalDecoder
) -> Iterator[_Piece]:
    """The shortest runs of tokens that end between characters. Stray bytes give no text."""
    text, first = "", 0
    for stop, piece in enumerate(tokenizer.pieces(tokens), start=1):
        text += utf8.decode(piece)
        unfinished, _ = utf8.getstate()
        if text and (not unfinished or stop == len(tokens)):
            yield _Piece(text, first, stop)
            text, first = "", stop


def _refine(
    words: list[list[Word]], segments: Sequence[Segment], options: Options, last_speech: float
) -> None:
    pieces = [piece for its_pieces in words for piece in its_pieces]
    lengths = [piece.end - piece.start for piece in pieces if piece.end > piece.start]
    typical = min(statistics.median(lengths or [0.0]), _LONGEST_TYPICAL_WORD)
    _trim_at_sentence_ends(pieces, 2 * typical)
    for segment, its_words in zip(segments, words, strict=True):
        its_words[:] = _attach_punctuation(its_words, options)
        if its_words:
            if its_words[0].end - last_speech > 4 * typical:
                _trim_after_pause(its_words, 2 * typical)
            last_speech = _trim_to_segment(its_words, segment, typical)


def _trim_at_sentence_ends(pieces: list[Word], longest: float) -> None:
    for previous, piece in pairwise(pieces):
        if piece.end - piece.start > longest:
            if piece.word in _SENTENCE_ENDS:
                piece.end = piece.start + longest
            elif previous.word in _SENTENCE_ENDS:
                piece.start = piece.end - longest


def _attach_punctuation(pieces: list[Word], options: Options) -> list[Word]:
    """Join marks to the word that they open or close, which keeps its own times."""
    words: list[Word] = []
    opening = ""
    for piece in pieces:
        text = piece.word
        opens = text[0] == " " and text.strip() in options.prepend_punctuations
        if opens and piece is not pieces[-1]:
            opening += text
        elif words and not opening and text in options.append_punctuations:
            words[-1].word += text
        else:
            piece.word, opening = opening + text, ""
            words.append(piece)
    return words


def _trim_after_pause(words: list[Word], longest: float) -> None:
    """Take the pause out of a segment's first two words."""
    first, second = words[0], words[min(1, len(words) - 1)]
    if first.end - first.start > longest or second.end - first.start > 2 * longest:
        if second is not first and second.end - second.start > longest:
            first.end = second.start = max(second.end / 2, second.end - longest)
        first.start = first.end - longest


def _trim_to_segment(words: list[Word], segment: Segment, typical: float) -> float:
    """Trust the segment's times over outer words that stick far out. Returns where speech ends."""
    first, last = words[0], words[-1]
    if first.start + _SEGMENT_TOLERANCE < segment.start < first.end:
        first.start = min(segment.start, first.end - typical)
    if last.start < segment.end < last.end - _SEGMENT_TOLERANCE:
        last.end = max(segment.end, last.start + typical)
        return segment.end
    return last.end


def _put_in_order(words: list[list[Word]], start: float, end: float) -> None:
    """Round to hundredths, and undo any overlap or overhang that trimming made."""
    time, end = round(start, 2), round(end, 2)
    for its_words in words:
        for word in its_words:
            word.start = time = min(max(time, round(word.start, 2)), end)
            word.end = time = min(max(time, round(word.end, 2)), end)
