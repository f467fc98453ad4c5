"""A stream's text: its committed words, gathered into segments, and the updates for its reader."""

import dataclasses
import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from whisper_gpu.options import Options
from whisper_gpu.results import Segment, Word, joined_segments, timed_words
from whisper_gpu.text.sentences import binds_to_next, ends_sentence

from ..spelling import Speller
from ..timing.bounds import fit_segments_to_words, put_in_order
from ..timing.thresholds import LONG_PAUSE, LONGEST_SEGMENT
from . import thresholds

WordSegment = Segment  # one that holds a single word, and so carries that word's tokens and scores


@dataclass(frozen=True, kw_only=True)
class LiveUpdate:
    """What has changed in a live transcript since the update before."""

    final: list[Word]  # follow the earlier final words, and never change
    provisional: list[Word]  # follow those, and replace the earlier provisional words
    segments: list[Segment]  # newly completed, of words that are final
    time: float  # seconds of audio heard
    language: str | None

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists, ready for `json.dump`."""
        return {
            "final": [word.to_dict() for word in self.final],
            "provisional": [word.to_dict() for word in self.provisional],
            "segments": [segment.to_dict() for segment in self.segments],
            "time": self.time,
            "language": self.language,
        }


class Captions:
    def __init__(self, options: Options) -> None:
        self.segments: list[Segment] = []
        self.provisional: list[WordSegment] = []
        self.speller, self._options = Speller(options), options
        self._open: list[WordSegment] = []  # committed words that no segment holds yet
        self._end = 0.0  # of the last committed word
        # What the reader has been sent, or has yet to be.
        self._unsent: list[Word] = []
        self._n_sent_segments, self._sent_provisional = 0, ""

    def commit(self, words: list[WordSegment], now: float, language: str | None) -> None:
        """Make words final. A segment ends with a sentence, at a long pause, or when too long."""
        self._end = _put_in_order(words, self._end, now)
        for word in self.speller.respell(words, language):
            if self._open and (
                word.start - self._open[-1].end >= LONG_PAUSE
                or ends_sentence(self._open[-1].text, word.text, language)
            ):
                self.close_segment()
            self._open.append(word)
            if len(self._open) > 1 and word.end - self._open[0].start > LONGEST_SEGMENT:
                self.close_segment(best_break(self._open, len(self._open) // 3, len(self._open)))
            self._unsent += timed_words(word)
            if ends_sentence(word.text, language=language):  # no need to wait for the next word
                self.close_segment()

    def close_segment(self, n_words: int | None = None) -> None:
        parts = self._open[:n_words]
        del self._open[:n_words]
        if not parts:
            return
        words = [word for part in parts for word in timed_words(part)]
        self.segments.append(
            dataclasses.replace(
                joined_segments(parts),
                id=len(self.segments),
                temperature=max(part.temperature for part in parts),
                avg_logprob=fmean(part.avg_logprob for part in parts),
                compression_ratio=max(part.compression_ratio for part in parts),
                words=words if self._options.word_timestamps else None,
                _cue_words=words,
            )
        )

    def take_update(self, now: float, language: str | None) -> LiveUpdate | None:
        """What has changed since the last update, or None if no text has."""
        segments = self.segments[self._n_sent_segments :]
        provisional = "".join(word.text for word in self.provisional)
        if not (self._unsent or segments or provisional != self._sent_provisional):
            return None
        final, self._unsent = self._unsent, []
        self._n_sent_segments, self._sent_provisional = len(self.segments), provisional
        _put_in_order(self.provisional, self._end, now)
        shown = self.speller.respell(self.provisional, language)
        return LiveUpdate(
            final=final,
            provisional=[dataclasses.replace(word) for part in shown for word in timed_words(part)],
            segments=segments,
            time=now,
            language=language,
        )


def best_break(words: list[WordSegment], first: int, stop: int) -> int:
    """The word after `first` and before `stop` that follows the clearest pause or mark."""

    def merit(index: int) -> float:
        before = words[index - 1]
        if binds_to_next(before.text, words[index].text):
            return -math.inf
        marks = ends_sentence(before.text, words[index].text) + (not before.text[-1].isalnum())
        return words[index].start - before.end + thresholds.MARK_BONUS * marks

    return max(range(first + 1, stop), key=merit)


def _put_in_order(parts: list[WordSegment], earliest: float, latest: float) -> float:
    """Words from different decodings can overlap. Returns the end of the last."""
    end = put_in_order((word for part in parts for word in timed_words(part)), earliest, latest)
    fit_segments_to_words(parts)
    return end
