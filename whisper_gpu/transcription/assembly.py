"""Segments and warnings to a Transcript, with each segment passed to the caller as it comes."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript

from .language import Probabilities, likeliest
from .reader import BlockReader
from .spelling import Speller
from .timing.bounds import RESOLUTION, round_and_clamp, with_words

OnSegment = Callable[[Segment], object]
OnProgress = Callable[[float, float | None], object]  # seconds done, and seconds in all if known


class TranscriptBuilder:
    """Takes one recording's segments in order, and settles their spelling, numbers and times."""

    def __init__(
        self,
        reader: BlockReader,
        language: str | None,
        speller: Speller,
        on_segment: OnSegment | None,
        on_progress: OnProgress | None,
    ) -> None:
        self.language = language
        self._language_probability: float | None = None
        self._reader, self._on_segment, self._on_progress = reader, on_segment, on_progress
        self._speller = speller
        self._segments: list[Segment] = []
        self._warnings: list[str] = []
        self._notes: list[str] = []

    def set_language(self, probabilities: Probabilities) -> str:
        self.language = likeliest(probabilities)
        self._language_probability = probabilities[self.language]
        return self.language

    def add(
        self, segments: Sequence[Segment], warnings: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> None:
        self._warnings += warnings
        self._notes += notes
        for segment in self._speller.respell(segments, self.language):
            # The model's timestamps can overlap an earlier window's, or pass the audio's end.
            earliest = self._segments[-1].end if self._segments else 0.0
            for timed in with_words(segment):
                round_and_clamp(timed, earliest, self._reader.seconds_read)
            _append(self._segments, segment, self._on_segment)

    def advance(self, seconds: float) -> None:
        if self._on_progress:
            total = self._reader.duration
            self._on_progress(seconds, None if total is None else max(total, seconds))

    def finish(self, model: str, clip_timestamps: Sequence[float]) -> Transcript:
        end = self._reader.seconds_read
        if late := [start for start in clip_timestamps[::2] if start >= end]:
            self._warnings.append(
                f"clip_timestamps starts a clip at {late[0]:g} s, but the audio ends at {end:.1f} s"
            )
        self.advance(end)
        return Transcript(
            text="".join(segment.text for segment in self._segments),
            segments=self._segments,
            language=self.language,
            language_probability=self._language_probability,
            duration=end,
            model=model,
            warnings=self._reader.warnings + self._warnings,
            notes=self._reader.notes + self._notes,
        )


class ChannelMerger:
    """Joins channels that are transcribed apart, with their segments in order of start time.

    A segment is passed on as soon as no other channel can give an earlier one.
    """

    def __init__(
        self, n_channels: int, on_segment: OnSegment | None, on_progress: OnProgress | None
    ) -> None:
        self._on_segment, self._on_progress = on_segment, on_progress
        self._waiting = [deque[Segment]() for _ in range(n_channels)]
        self._reached = [0.0] * n_channels  # seconds
        self._ended: set[int] = set()
        self._segments: list[Segment] = []

    def add(self, channel: int, segment: Segment) -> None:
        segment.channel = channel
        self._waiting[channel].append(segment)
        self._release()

    def advance(self, channel: int, seconds: float, total: float | None) -> None:
        self._reached[channel] = seconds
        self._release()
        if self._on_progress:
            self._on_progress(min(self._reached), total)

    def end(self, channel: int) -> None:
        self._ended.add(channel)
        self._release()

    def finish(self, channels: Sequence[Transcript]) -> Transcript:
        """The language is that of the channel with the most text."""
        main = max(channels, key=lambda channel: len(channel.text))
        shared = [w for w in main.warnings if all(w in channel.warnings for channel in channels)]
        common = [n for n in main.notes if all(n in channel.notes for channel in channels)]
        warnings, notes = list(shared), list(common)
        for number, channel in enumerate(channels):
            warnings += [f"channel {number}: {w}" for w in channel.warnings if w not in shared]
            notes += [f"channel {number}: {n}" for n in channel.notes if n not in common]
            if channel.segments and channel.language != main.language:
                notes.append(f"channel {number} is in another language, {channel.language}")
        text = "".join(segment.text for segment in self._segments)
        return dataclasses.replace(
            main, text=text, segments=self._segments, warnings=warnings, notes=notes
        )

    def _release(self) -> None:
        while waiting := self._waiting[min(range(len(self._waiting)), key=self._next_start)]:
            _append(self._segments, waiting.popleft(), self._on_segment)

    def _next_start(self, channel: int) -> float:
        """The earliest time at which the channel's next segment can start, after rounding."""
        if waiting := self._waiting[channel]:
            return waiting[0].start
        return math.inf if channel in self._ended else self._reached[channel] - RESOLUTION


def _append(segments: list[Segment], segment: Segment, on_segment: OnSegment | None) -> None:
    segment.id = len(segments)
    segments.append(segment)
    if on_segment:
        on_segment(segment)
