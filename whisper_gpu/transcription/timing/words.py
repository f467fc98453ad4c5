"""From the time at which each token starts to the times of words.

The alignment gives every frame to some token, so a word next to a pause swallows that pause.
`refine` trims such words by openai-whisper's rules, and `trim_to_speech` by the voice detector.
"""

import statistics
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from whisper_gpu.audio import FRAMES_PER_SECOND
from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Word, timed_words
from whisper_gpu.text.scripts import UNSPACED_LANGUAGES
from whisper_gpu.text.sentences import COMMON_SENTENCE_MARKS
from whisper_gpu.text.tokens import split_words, spoken_length

from ..speech.excerpt import CHUNK_SECONDS, Excerpt
from . import thresholds
from .bounds import clamp, put_in_order
from .segments import find_pauses


class TokenTimes(NamedTuple):
    starts: list[float]  # seconds into the window: when each token starts, then when the last ends
    probabilities: list[float]  # of each token; empty unless words are wanted


def make_words(
    pieces: list[list[bytes]], times: TokenTimes, offset: float, language: str, task: str
) -> list[list[Word]]:
    """The words of each segment's token bytes. A punctuation mark is still a word of its own."""

    def timed(text: str, first: int, stop: int) -> Word:
        probability = sum(times.probabilities[first:stop]) / (stop - first)
        return Word(text, offset + times.starts[first], offset + times.starts[stop], probability)

    spaced = task == "translate" or language not in UNSPACED_LANGUAGES
    return [[timed(*word) for word in words] for words in split_words(pieces, spaced=spaced)]


def refine(
    words: list[list[Word]],
    segments: Sequence[Segment],
    options: Options,
    last_speech: float,
    offset: float,
    n_frames: int,
) -> None:
    """Join marks to their words, trim the words that are too long, and keep all in the window."""
    lengths = [word.end - word.start for word in chain(*words)]
    spoken = [length for length in lengths if length > 0]
    typical = min(statistics.median(spoken or [0.0]), thresholds.LONGEST_TYPICAL_WORD)
    longest = 2 * typical
    for (previous, word), length in zip(pairwise(chain(*words)), lengths[1:], strict=True):
        if length > longest:  # it may hold the pause between two sentences
            if word.word in COMMON_SENTENCE_MARKS:
                word.end = word.start + longest
            elif previous.word in COMMON_SENTENCE_MARKS:
                word.start = word.end - longest
    for segment, its_words in zip(segments, words, strict=True):
        its_words[:] = _attach_punctuation(its_words, options)
        if its_words:
            if its_words[0].end - last_speech > 2 * longest:
                _trim_after_pause(its_words, longest)
            last_speech = _trim_to_segment(its_words, segment, typical)
    put_in_order(chain(*words), round(offset, 2), round(offset + n_frames / FRAMES_PER_SECOND, 2))


def _attach_punctuation(pieces: list[Word], options: Options) -> list[Word]:
    """Join each mark to the word that it opens or closes. The word keeps its own times."""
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
    """Take the pause before a segment out of its first two words."""
    first, second = words[0], words[min(1, len(words) - 1)]
    if first.end - first.start > longest or second.end - first.start > 2 * longest:
        if second is not first and second.end - second.start > longest:
            first.end = second.start = max(second.end / 2, second.end - longest)
        first.start = first.end - longest


def _trim_to_segment(words: list[Word], segment: Segment, typical: float) -> float:
    """Trust the segment's times over outer words that stick far out. Returns where speech ends."""
    first, last = words[0], words[-1]
    if first.start + thresholds.SEGMENT_TOLERANCE < segment.start < first.end:
        first.start = min(segment.start, first.end - typical)
    if last.start < segment.end < last.end - thresholds.SEGMENT_TOLERANCE:
        last.end = max(segment.end, last.start + typical)
        return segment.end
    return last.end


def keep_out_of(missed: Sequence[Excerpt], excerpt: Excerpt, segments: list[Segment]) -> None:
    """The alignment spreads words over the whole window, even over the parts that they missed."""
    for part in missed:
        start = int(np.searchsorted(excerpt.info["start"], part.info["start"][0])) * CHUNK_SECONDS
        end = start + part.duration
        for segment in segments:
            is_before = segment.start + segment.end < start + end  # compares their middles
            for word in timed_words(segment):
                clamp(word, *((0.0, start) if is_before else (end, excerpt.duration)))


def trim_to_speech(excerpt: Excerpt, words: list[Word]) -> None:
    """Take the pauses out of the words beside them. A word wholly in a pause is left alone."""
    pauses = find_pauses(excerpt)
    starts, ends = [start for start, _ in pauses], [end for _, end in pauses]
    for word in words:
        start, end = word["start"], word["end"]
        last = bisect_right(starts, end) - 1  # the last pause to start before the word ends
        if last >= 0 and start + thresholds.SHORT_WORD < starts[last] < end <= ends[last]:
            end = starts[last]
        # The alignment gives a hesitation that the text leaves out to the word after it.
        slowest = thresholds.SLOWEST_BYTE * spoken_length(word.word.encode())
        start = max(start, end - (thresholds.WORD_ALLOWANCE + slowest))
        last = bisect_right(starts, start) - 1
        if last >= 0 and start + thresholds.DETECTOR_LAG < ends[last] < end:
            start = ends[last] - thresholds.DETECTOR_LAG
        word["start"], word["end"] = start, end
