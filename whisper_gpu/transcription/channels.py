"""The channels of one recording, each transcribed alone, as one transcript."""

import math
from collections import deque
from collections.abc import Sequence

from whisper_gpu.results import Segment
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription.draft import OnProgress, OnSegment

_ROUNDING = 0.01  # seconds by which a segment may start before the point that its channel reached


class Merger:
    """Orders segments by their starts, passing each on once no channel can give an earlier one."""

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
        """The language is that of the channel with most text."""
        main = max(channels, key=lambda channel: len(channel.text))
        notes = list(main.notes)
        notes += [
            f"channel {number} is in another language, {channel.language}"
            for number, channel in enumerate(channels)
            if channel.segments and channel.language != main.language
        ]
        shared = [w for w in main.warnings if all(w in channel.warnings for channel in channels)]
        own = [
            f"channel {number}: {warning}"
            for number, channel in enumerate(channels)
            for warning in channel.warnings
            if warning not in shared
        ]
        return Transcript(
            text="".join(segment.text for segment in self._segments),
            segments=self._segments,
            language=main.language,
            language_probability=main.language_probability,
            duration=main.duration,
            model=main.model,
            warnings=shared + own,
            notes=notes,
        )

    def _release(self) -> None:
        while waiting := self._waiting[min(range(len(self._waiting)), key=self._earliest_start)]:
            segment = waiting.popleft()
            segment.id = len(self._segments)
            self._segments.append(segment)
            if self._on_segment:
                self._on_segment(segment)

    def _earliest_start(self, channel: int) -> float:
        """Of the channel's next segment, whether or not it has come."""
        if waiting := self._waiting[channel]:
            return waiting[0].start
        return math.inf if channel in self._ended else self._reached[channel] - _ROUNDING
