"""A transcript and its parts. Each has typed attributes and is a dict like openai-whisper's."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import methodcaller
from typing import Any, ClassVar, SupportsIndex, TypeVar

SCHEMA_VERSION = 1


class _Record(dict[str, Any]):
    """A real dict, so that `json.dump` takes it and a caller may add keys of their own.

    Its public attributes are its items. Those of `_OPTIONAL` have no item while they are None.
    """

    __slots__ = ()
    _KEYS: ClassVar[tuple[str, ...]]
    _OPTIONAL: ClassVar[tuple[str, ...]] = ()
    __ne__ = object.__ne__  # the opposite of the dataclass's `==`

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists, with the keys in the JSON's order."""
        keys = dict.fromkeys([*self._KEYS, *self._OPTIONAL, *self])
        return {key: _plain(self[key]) for key in keys if key in self}


_R = TypeVar("_R", bound=_Record)


def _fields_as_items(record: type[_R]) -> type[_R]:
    def item(key: str) -> property:
        is_optional = key in record._OPTIONAL

        def assign(self: _Record, value: Any) -> None:
            if is_optional and value is None:
                self.pop(key, None)
            else:
                self[key] = value

        return property(methodcaller("get", key), assign)

    for name in record._KEYS + record._OPTIONAL:
        if name in vars(record)["__slots__"]:
            setattr(record, name, item(name))
    return record


def _plain(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [each.to_dict() if isinstance(each, _Record) else each for each in value]


@_fields_as_items
@dataclass(slots=True)
class Word(_Record):
    """A word with its punctuation and leading space. Times are in seconds."""

    word: str
    start: float
    end: float
    probability: float
    speaker: str | None = None  # with diarize

    _KEYS = ("word", "start", "end", "probability")
    _OPTIONAL = ("speaker",)


@_fields_as_items
@dataclass(slots=True, kw_only=True)
class Segment(_Record):
    """A stretch of text between two times, with the scores of the window that it came from."""

    id: int = 0
    seek: int = 0  # where its window starts, in 10 ms frames
    start: float
    end: float
    text: str
    tokens: list[int] = field(default_factory=list)
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0
    words: list[Word] | None = None  # with word_timestamps
    language: str | None = None  # with multilingual, or where it is not the recording's
    channel: int | None = None  # with split_channels
    speaker: str | None = None  # with diarize
    unheard: bool | None = None  # True for text that was aligned, and is not in the recording
    # Words timed only to lay out subtitles. The choice of formats must not change a transcript,
    # so they take no part in equality, the dict view or the JSON.
    _cue_words: list[Word] | None = field(default=None, compare=False, repr=False)
    # Each text token's bytes and probability, once the words have been timed.
    _scored_tokens: Sequence[tuple[bytes, float]] = field(default=(), compare=False, repr=False)

    _KEYS = (
        "id", "seek", "start", "end", "text", "tokens",
        "temperature", "avg_logprob", "compression_ratio", "no_speech_prob",
    )  # fmt: skip
    _OPTIONAL = ("words", "language", "channel", "speaker", "unheard")


@_fields_as_items
@dataclass(slots=True)
class Turn(_Record):
    """A stretch in which one person speaks, as heard in the audio. Turns may overlap."""

    start: float
    end: float
    speaker: str
    channel: int | None = None  # with split_channels

    _KEYS = ("start", "end", "speaker")
    _OPTIONAL = ("channel",)


@_fields_as_items
@dataclass(slots=True)
class Overlap(_Record):
    """A stretch in which several people speak at once."""

    start: float
    end: float
    speakers: list[str]

    _KEYS = ("start", "end", "speakers")


@_fields_as_items
@dataclass(slots=True)
class Passage(_Record):
    """A stretch in which an aligned text and its recording differ."""

    start: float
    end: float
    text: str
    channel: int | None = None

    _KEYS = ("start", "end", "text")
    _OPTIONAL = ("channel",)


def timed_words(segment: Segment) -> list[Word]:
    """The segment's words, whether they were timed for the caller or only for subtitles."""
    return segment.words or segment._cue_words or []


def compression_ratio(text: str) -> float:
    """Of a window's text. It also serves as a checksum, which shows what was edited later."""
    data = text.strip().encode(errors="replace")
    return len(data) / len(zlib.compress(data))


def joined_segments(parts: Sequence[Segment]) -> Segment:
    """A new segment of consecutive ones, with the scores of the first."""
    words = [word for part in parts for word in timed_words(part)]
    return replace(
        parts[0],
        end=parts[-1].end,
        text="".join(part.text for part in parts),
        tokens=[token for part in parts for token in part.tokens],
        words=None if parts[0].words is None else words,
        _cue_words=None if parts[0]._cue_words is None else words,
        _scored_tokens=[scored for part in parts for scored in part._scored_tokens],
    )


@_fields_as_items
@dataclass(slots=True, kw_only=True)
class TranscriptData(_Record):
    """What the formats read and write. `whisper_gpu.transcript.Transcript` adds the methods."""

    text: str
    segments: list[Segment]
    language: str | None  # None when there was no speech to detect it from
    language_probability: float | None = None  # None unless the language was detected
    duration: float = 0.0  # of the recording, in seconds
    model: str = ""
    warnings: list[str] = field(default_factory=list)  # what may be missing or wrong
    notes: list[str] = field(default_factory=list)  # choices made for the caller
    turns: list[Turn] | None = None  # with diarize, in order of their starts
    unscripted: list[Passage] | None = None  # after aligning: the speech that has no text
    # Other programs do not save the recording's length, and the last segment's end stands for it.
    _is_duration_estimated: bool = field(default=False, compare=False, repr=False)
    # The subtitles that it was read from, whose cues and styling `formats` keeps.
    _subtitle_file: Any = field(default=None, compare=False, repr=False)

    schema_version: ClassVar[int] = SCHEMA_VERSION
    _KEYS = (
        "schema_version", "text", "segments", "language", "language_probability",
        "duration", "model", "warnings", "notes",
    )  # fmt: skip
    _OPTIONAL = ("speakers", "turns", "overlaps", "unscripted")

    # Three of its items are computed, which a dict's own methods would not see.
    _COMPUTED = ("schema_version", "speakers", "overlaps")
    __contains__, get = Mapping.__contains__, Mapping.get  # type: ignore[assignment]
    keys, items, values = Mapping.keys, Mapping.items, Mapping.values  # type: ignore[assignment]

    def __missing__(self, key: str) -> Any:
        if key not in self._COMPUTED or (value := getattr(self, key)) is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        keys = dict.fromkeys([*self._KEYS, *self._OPTIONAL, *dict.keys(self)])
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """A copy or a pickle must compute those items too, and not keep their present values."""
        return *dict.__reduce_ex__(self, 2)[:4], iter(dict.items(self))

    @property
    def speakers(self) -> list[str] | None:
        """The labels, in the order in which the text has them. None without `diarize`."""
        # By their items, since a caller may have added plain dicts, or taken the segments out.
        spoken = [each.get("speaker") for each in (*(self.segments or ()), *(self.turns or ()))]
        labels = list(dict.fromkeys(filter(None, spoken)))
        return labels if labels or self.turns is not None else None

    @property
    def overlaps(self) -> list[Overlap] | None:
        """Where the turns of different speakers overlap. None without `diarize`."""
        if self.turns is None:
            return None
        turns = [turn for turn in self.turns if turn.end > turn.start]
        edges = [(t.start, 1, t.speaker) for t in turns]
        edges = sorted(edges + [(t.end, -1, t.speaker) for t in turns])
        overlaps, speaking = [], Counter[str]()
        for (time, change, speaker), (until, _, _) in pairwise(edges):
            speaking += Counter({speaker: change})  # this drops those who have stopped
            if len(speaking) > 1 and until > time:
                overlaps.append(Overlap(time, until, list(speaking)))
        return overlaps


def known_duration(transcript: TranscriptData) -> float | None:
    """The recording's length, unless it was not saved or a segment has been moved beyond it."""
    last_end = max((segment.end for segment in transcript.segments), default=0)
    is_passed = round(last_end, 2) > round(transcript.duration, 2)
    return None if is_passed or transcript._is_duration_estimated else transcript.duration
