"""A transcript while it is being made."""

from collections.abc import Callable, Iterable

from whisper_gpu.results import Segment, Word, timed_words
from whisper_gpu.transcript import Transcript
from whisper_gpu.transcription.language import Probabilities, likeliest
from whisper_gpu.transcription.recording import Recording

OnSegment = Callable[[Segment], object]
OnProgress = Callable[[float, float | None], object]  # seconds done, seconds in all


class Draft:
    """Takes segments in order, settles their numbers and times, and tells the caller."""

    def __init__(
        self,
        recording: Recording,
        language: str | None,
        on_segment: OnSegment | None,
        on_progress: OnProgress | None,
    ) -> None:
        self.language = language
        self.warnings: list[str] = []
        self._language_probability: float | None = None
        self._recording = recording
        self._on_segment, self._on_progress = on_segment, on_progress
        self._segments: list[Segment] = []

    def set_language(self, probabilities: Probabilities) -> str:
        self.language = likeliest(probabilities)
        self._language_probability = probabilities[self.language]
        return self.language

    def add(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            earliest = self._segments[-1].end if self._segments else 0.0
            _confine(segment, earliest, self._recording.seconds_read)
            segment.id = len(self._segments)
            self._segments.append(segment)
            if self._on_segment:
                self._on_segment(segment)

    def advance(self, seconds: float) -> None:
        if self._on_progress:
            total = self._recording.duration
            self._on_progress(seconds, None if total is None else max(total, seconds))

    def finish(self, model: str) -> Transcript:
        self.advance(self._recording.seconds_read)
        return Transcript(
            text="".join(segment.text for segment in self._segments),
            segments=self._segments,
            language=self.language,
            language_probability=self._language_probability,
            duration=self._recording.seconds_read,
            model=model,
            warnings=self._recording.warnings + self.warnings,
            notes=self._recording.notes,
        )


def _confine(segment: Segment, earliest: float, latest: float) -> None:
    """The model's timestamps can overlap an earlier window's, or pass the end of the audio."""
    spans: list[Segment | Word] = [segment, *timed_words(segment)]
    for timed in spans:
        timed.start = min(max(round(timed.start, 2), earliest), latest)
        timed.end = min(max(round(timed.end, 2), timed.start), latest)
