"""The shapes in which Whisper programs save a transcript. Keys that are not named are ignored."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(ge=0, lt=1e9)]  # the upper bound keeps infinity out
Milliseconds = Annotated[float, Meta(ge=0, lt=1e12)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Versioned(Struct):
    """What is read before the rest, since a later version may have another shape."""

    schema_version: Count | None = None


class SavedWord(Struct):
    word: str
    start: Seconds | None = None  # whisperX leaves out the times of what it cannot align
    end: Seconds | None = None
    probability: float | None = None
    score: float | None = None  # whisperX's name for the probability
    speaker: str | int | None = None


class WordRow(NamedTuple):
    """Up to 1.0, faster-whisper's words and segments are named tuples, which are saved as lists."""

    start: Seconds
    end: Seconds
    word: str
    probability: float


class SavedSegment(Struct):
    start: Seconds
    end: Seconds
    text: str
    id: Count | None = None
    seek: Count | None = None
    tokens: list[Any] | None = None
    temperature: float | None = None
    avg_logprob: float | None = None
    compression_ratio: float | None = None
    no_speech_prob: float | None = None
    words: list[SavedWord | WordRow] | None = None
    language: str | None = None
    channel: Count | None = None
    speaker: str | int | None = None
    unheard: bool | None = None


class SavedPassage(Struct):
    start: Seconds
    end: Seconds
    text: str
    channel: Count | None = None


class SavedTurn(Struct):
    start: Seconds
    end: Seconds
    speaker: str
    channel: Count | None = None


class SegmentRow(NamedTuple):
    id: Count
    seek: Count
    start: Seconds
    end: Seconds
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[SavedWord | WordRow] | None


class Saved(Struct):
    """Our own JSON and cluster rows, and those of openai-whisper, faster-whisper and whisperX."""

    segments: list[SavedSegment | SegmentRow]
    text: str | None = None
    language: str | None = None
    language_probability: float | None = None
    duration: Seconds | None = None
    model: str | None = None
    warnings: list[str] | None = None
    notes: list[str] | None = None
    word_segments: list[SavedWord] | None = None  # whisperX repeats every word here
    turns: list[SavedTurn] | None = None  # `speakers` and `overlaps` follow from the rest
    unscripted: list[SavedPassage] | None = None


class CppOffsets(Struct):
    start: Milliseconds = field(name="from")
    end: Milliseconds = field(name="to")


class CppTimestamps(Struct):
    """The offsets once more, as HH:MM:SS,mmm."""

    start: str = field(name="from")
    end: str = field(name="to")


class CppToken(Struct):
    text: str
    id: Count = 0
    p: float | None = None
    offsets: CppOffsets | None = None


class CppSegment(Struct):
    offsets: CppOffsets
    text: str
    timestamps: CppTimestamps | None = None
    tokens: list[CppToken] = field(default_factory=list)  # only with --output-json-full


class CppResult(Struct):
    language: str | None = None


class SavedByCpp(Struct):
    """What whisper.cpp writes with --output-json."""

    transcription: list[CppSegment]
    result: CppResult = field(default_factory=CppResult)
