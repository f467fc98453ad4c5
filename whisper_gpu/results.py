"""A transcript and its parts. Each has typed attributes and reads like openai-whisper's dicts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from whisper_gpu.errors import TranscriptError

SCHEMA_VERSION = 1
_MAX_SECONDS = 1e9  # keeps infinity and NaN out of saved times


class _Record(Mapping[str, Any]):
    """Shows the attributes in `_KEYS` as a dict, without those of `_OPTIONAL` that are None."""

    __slots__ = ()
    _KEYS: ClassVar[tuple[str, ...]]
    _OPTIONAL: ClassVar[tuple[str, ...]] = ()

    def __iter__(self) -> Iterator[str]:
        yield from self._KEYS
        yield from (key for key in self._OPTIONAL if getattr(self, key) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, key: str) -> Any:
        if key in self._KEYS or (key in self._OPTIONAL and getattr(self, key) is not None):
            return getattr(self, key)
        raise KeyError(key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._KEYS + self._OPTIONAL:
            raise KeyError(f"{type(self).__name__} has no {key!r}: add keys to its to_dict()")
        setattr(self, key, value)

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists, ready for `json.dump`."""
        return {key: _plain(getattr(self, key)) for key in self}


def _plain(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], _Record):
        return [record.to_dict() for record in value]
    return value.copy()


@dataclass(slots=True)
class Word(_Record):
    """A word with its punctuation and leading space. Times are in seconds."""

    word: str
    start: float
    end: float
    probability: float

    _KEYS = ("word", "start", "end", "probability")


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
    language: str | None = None  # with multilingual
    channel: int | None = None  # with split_channels
    # Words timed only to lay out subtitles. The choice of formats must not change a transcript,
    # so they take no part in equality, the dict view or the JSON.
    _cue_words: list[Word] | None = field(default=None, compare=False, repr=False)

    _KEYS = (
        "id", "seek", "start", "end", "text", "tokens",
        "temperature", "avg_logprob", "compression_ratio", "no_speech_prob",
    )  # fmt: skip
    _OPTIONAL = ("words", "language", "channel")


def timed_words(segment: Segment) -> list[Word]:
    """The segment's words, whether they were timed for the caller or only for subtitles."""
    return segment.words or segment._cue_words or []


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

    schema_version: ClassVar[int] = SCHEMA_VERSION
    _KEYS = (
        "schema_version", "text", "segments", "language", "language_probability",
        "duration", "model", "warnings", "notes",
    )  # fmt: skip

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild a transcript from `to_dict()`, or from a result of openai-whisper."""
        top = _Reader(data, "")
        version = top.get("schema_version", int, SCHEMA_VERSION)
        if version > SCHEMA_VERSION:
            raise TranscriptError(f"schema_version {version} is too new: upgrade whisper-gpu")
        segments = [_read_segment(item, i) for i, item in enumerate(top.records("segments"))]
        duration = top.get("duration", float, max((s.end for s in segments), default=0.0))
        if not 0 <= duration < _MAX_SECONDS:
            raise TranscriptError(f"duration cannot be {duration}: give the length in seconds")
        return cls(
            text=top.get("text", str, "".join(segment.text for segment in segments)),
            segments=segments,
            language=top.get("language", str, None),
            language_probability=top.get("language_probability", float, None),
            duration=duration,
            model=top.get("model", str, ""),
            warnings=list(top.get("warnings", list, ())),
            notes=list(top.get("notes", list, ())),
        )


_REQUIRED: Any = object()
_KIND_NAMES = {str: "text", int: "a whole number", float: "a number", list: "a list"}


class _Reader:
    """Takes checked values from one dict of a saved transcript, naming the place of a fault."""

    def __init__(self, data: object, place: str) -> None:
        if not isinstance(data, Mapping):
            name = place.rstrip(".") or "a transcript"
            raise TranscriptError(f"{name} must be an object, not {type(data).__name__}")
        self._data, self._place = data, place

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        value = self._data.get(key)
        if value is None:
            if default is _REQUIRED:
                raise TranscriptError(f"{self._place}{key} is missing: is this a Whisper result?")
            return default
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value)  # JSON does not tell 1 from 1.0
        if isinstance(value, bool) or not isinstance(value, int | float if kind is float else kind):
            raise TranscriptError(f"{self._place}{key} must be {_KIND_NAMES[kind]}: {value!r:.40}")
        return float(value) if kind is float and isinstance(value, int) else value

    def records(self, key: str) -> list["_Reader"]:
        items = enumerate(self.get(key, list))
        return [_Reader(item, f"{self._place}{key}[{index}].") for index, item in items]

    def times(self) -> tuple[float, float]:
        start, end = self.get("start", float), self.get("end", float)
        if not 0 <= start <= end < _MAX_SECONDS:
            place = self._place.rstrip(".")
            raise TranscriptError(f"{place} runs from {start} to {end}: need 0 <= start <= end")
        return start, end


def _read_segment(item: _Reader, index: int) -> Segment:
    start, end = item.times()
    has_words = item.get("words", list, None) is not None
    return Segment(
        id=item.get("id", int, index),
        seek=item.get("seek", int, 0),
        start=start,
        end=end,
        text=item.get("text", str),
        tokens=list(item.get("tokens", list, ())),
        temperature=item.get("temperature", float, 0.0),
        avg_logprob=item.get("avg_logprob", float, 0.0),
        compression_ratio=item.get("compression_ratio", float, 0.0),
        no_speech_prob=item.get("no_speech_prob", float, 0.0),
        words=[_read_word(word) for word in item.records("words")] if has_words else None,
        language=item.get("language", str, None),
        channel=item.get("channel", int, None),
    )


def _read_word(item: _Reader) -> Word:
    return Word(item.get("word", str), *item.times(), item.get("probability", float, 0.0))
