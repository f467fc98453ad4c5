"""A saved transcript, ours or another Whisper program's, or subtitles, back to its data."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from whisper_gpu.errors import TranscriptError
from whisper_gpu.formats import schemas
from whisper_gpu.formats.edits import apply_edits
from whisper_gpu.formats.subtitles.reading import read_subtitles
from whisper_gpu.formats.text import clock, joined_text, letters, milliseconds, one_line
from whisper_gpu.formats.timing import LETTERS_A_SECOND, share_out, stretched
from whisper_gpu.results import SCHEMA_VERSION, Passage, Segment, TranscriptData, Turn, Word
from whisper_gpu.text.scripts import UNSPACED

T = TypeVar("T")
Data = TypeVar("Data", bound=TranscriptData)

_NOT_UTF8 = "not UTF-8 text: save it as UTF-8"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# Deleting a list's last item leaves a comma behind. Strings are matched so as to be passed over.
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[\]}])')
_FIRST_SPECIAL_TOKEN = 50256  # in every Whisper vocabulary, no text has an id this high


def load(kind: type[Data], path: Path) -> Data:
    text = read_text(path)
    if subtitles := from_subtitles(kind, text, path.suffix):
        return subtitles
    return from_json(kind, text)


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 are kept as surrogates, for `check_decoded` to refuse."""
    try:
        data = path.read_bytes()
        # whisper.cpp writes each token's bytes, even where they are only part of a character.
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except OSError as error:
        raise TranscriptError(f"{error.strerror}: check the path") from error
    except UnicodeDecodeError as error:
        raise TranscriptError(_NOT_UTF8) from error


def check_decoded(text: str) -> None:
    if stray := _STRAY_BYTE.search(text):
        line = text.count("\n", 0, stray.start()) + 1
        raise TranscriptError(f"line {line} is {_NOT_UTF8}")


def from_subtitles(kind: type[Data], text: str, suffix: str = "") -> Data | None:
    """A segment for each cue, whose place in the file is its `id`. None if these are none."""
    file = read_subtitles(text, suffix.removeprefix(".").lower())
    if file is None:
        return None
    check_decoded(text)
    segments: list[dict[str, Any]] = [
        {
            "id": index,
            "start": max(cue.start, 0) / 1000,
            "end": max(cue.end, 0) / 1000,
            "text": " " + one_line(cue.text) if cue.runs else "",
            "speaker": cue.speaker or None,
        }
        for index, cue in enumerate(file.cues)
    ]
    transcript = from_dict(kind, sorted(segments, key=lambda segment: segment["start"]))
    transcript._subtitle_file = file
    return transcript


def from_json(kind: type[Data], text: str, *, with_saved_warnings: bool = True) -> Data:
    data = _parsed(text)
    if isinstance(data, dict) and not with_saved_warnings:
        data.pop("warnings", None)
    transcript = from_dict(kind, data)
    apply_edits(transcript)
    return transcript


def _parsed(text: str) -> Any:
    try:
        return json.loads(
            _STRING_OR_LAST_COMMA.sub(r"\1", text),
            strict=False,  # allows a tab or a line break inside a string
            parse_constant=lambda name: None if name == "NaN" else float(name),
            object_pairs_hook=_without_repeated_keys,
        )
    except json.JSONDecodeError as error:
        # The JSON is saved as one line, in which a column's number is of little help.
        near = error.doc[max(error.pos - 30, 0) : error.pos + 20]
        remedy = f"correct it near {near!r}" if error.pos else "give JSON or subtitles"
        raise TranscriptError(f"not valid JSON ({error}): {remedy}") from error
    except (ValueError, RecursionError) as error:
        cause = str(error).partition(";")[0]  # what follows is advice for programmers
        raise TranscriptError(f"not valid JSON ({cause}): correct the file") from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"one object has the key {key!r:.40} twice")
    return values


def from_dict(kind: type[Data], data: object) -> Data:
    """Check `data` against its program's schema, and fill in what that program leaves out."""
    saved = _as_saved(msgspec.to_builtins(data, enc_hook=_builtin))
    segments = [_segment(item, index) for index, item in enumerate(saved.segments)]
    words = [word.word for segment in segments for word in segment.words or ()]
    text = joined_text(segments)
    if _STRAY_BYTE.search("".join([text, saved.text or "", *words])):
        raise TranscriptError(_NOT_UTF8)

    warnings = [*(saved.warnings or ()), *_mend_backward_segments(segments)]
    if saved.word_segments and [word.word for word in saved.word_segments] != words:
        warnings.append("word_segments differs from the segments' words, and is not used")
    last_end = max((segment.end for segment in segments), default=0.0)
    return kind(
        text=text if saved.text is None else saved.text,
        segments=segments,
        language=saved.language,
        language_probability=saved.language_probability,
        duration=last_end if saved.duration is None else saved.duration,
        model=saved.model or "",
        warnings=warnings,
        notes=saved.notes or [],
        turns=None if saved.turns is None else [Turn(*astuple(turn)) for turn in saved.turns],
        unscripted=None
        if saved.unscripted is None
        else [Passage(*astuple(each)) for each in saved.unscripted],
        _is_duration_estimated=saved.duration is None,
    )


def _builtin(value: Any) -> Any:
    """A result that is still in memory holds numpy's numbers, and perhaps a caller's objects."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _as_saved(data: Any) -> schemas.Saved:
    if isinstance(data, list | tuple):  # faster-whisper returns its segments alone
        data = {"segments": data}
    version = _checked(data, schemas.Versioned).schema_version or SCHEMA_VERSION
    if version > SCHEMA_VERSION:
        raise TranscriptError(f"schema_version {version} is too new: upgrade whisper-gpu")
    if "transcription" in data and "segments" not in data:
        return _from_cpp(_checked(data, schemas.SavedByCpp))
    return _checked(data, schemas.Saved)


def _checked(data: object, schema: type[T]) -> T:
    try:
        # Not strict, since JSON does not tell 1 from 1.0, and "1.5" can mean only one time.
        return msgspec.convert(data, schema, strict=False)
    except UnicodeEncodeError as error:
        raise TranscriptError(_NOT_UTF8) from error
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        cause = cause[0].lower() + cause[1:].replace("`", "")
        if not place:
            raise TranscriptError(f"{cause}: is this a Whisper result?") from error
        raise TranscriptError(f"{place.rstrip('`')}: {cause}: correct it") from error


def _segment(item: schemas.SavedSegment | schemas.SegmentRow, index: int) -> Segment:
    values = item._asdict() if isinstance(item, tuple) else msgspec.structs.asdict(item)
    given: dict[str, Any] = {"id": index}
    given |= {key: value for key, value in values.items() if value is not None}
    given["speaker"] = _speaker(given.get("speaker"))
    if item.words is not None:
        given["words"] = _words(item.words, item.start, item.end)
    return Segment(**given)


def _speaker(label: str | int | None) -> str | None:
    """Some programs number their speakers."""
    return None if label is None else str(label)


def _words(
    saved: list[schemas.SavedWord | schemas.WordRow], start: float, end: float
) -> list[Word]:
    """Words without times share what lies between their neighbours."""
    items = [schemas.SavedWord(**w._asdict()) if isinstance(w, tuple) else w for w in saved]
    words: list[Word] = []
    for is_timed, run in groupby(items, lambda item: None not in (item.start, item.end)):
        first = len(words)
        for item in run:
            begins, probability = item.start or 0.0, item.probability or item.score or 0.0
            ends = max(item.end or 0.0, begins)
            words.append(Word(item.word, begins, ends, probability, _speaker(item.speaker)))
        if not is_timed:
            earliest = words[first - 1].end if first else start
            latest = items[len(words)].start if len(words) < len(items) else end
            share_out(words[first:], earliest, max(latest or 0.0, earliest))
    return words


def _mend_backward_segments(segments: list[Segment]) -> list[str]:
    """Give a segment that ends before it starts the time that its text takes to say."""
    backward = [index for index, segment in enumerate(segments) if segment.end < segment.start]
    for index in backward:
        segment = segments[index]
        said = segment.words[-1].end - segment.words[0].start if segment.words else 0
        segment.end = segment.start + max(said, len(letters(segment.text)) / LETTERS_A_SECOND)
        if index + 1 < len(segments) and segments[index + 1].start >= segment.start:
            segment.end = min(segment.end, segments[index + 1].start)
    if not backward:
        return []
    first = clock(milliseconds(segments[backward[0]].start))
    others = f", as do {len(backward) - 1} more" if backward[1:] else ""
    return [f"the segment at {first} ends before it starts{others}: its end is estimated"]


def _from_cpp(saved: schemas.SavedByCpp) -> schemas.Saved:
    utf8 = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    segments: list[schemas.SavedSegment | schemas.SegmentRow] = []
    retimed = []
    for item in saved.transcription:
        start, end = item.offsets.start / 1000, item.offsets.end / 1000
        # A character whose bytes straddle two segments goes whole to the later one.
        text = utf8.decode(_bytes(item.text), final=item is saved.transcription[-1])
        tokens = [token for token in item.tokens if token.id < _FIRST_SPECIAL_TOKEN]
        words: list[schemas.SavedWord | schemas.WordRow] = [
            schemas.WordRow(word.start, word.end, word.word, word.probability)
            for word in stretched(_cpp_words(tokens), start, max(start, end))
        ]
        ids = [token.id for token in tokens]
        segments.append(schemas.SavedSegment(start, end, text, tokens=ids, words=words or None))
        stamps = [clock(milliseconds(time), ",", always_hours=True) for time in (start, end)]
        if item.timestamps and [item.timestamps.start, item.timestamps.end] != stamps:
            retimed.append(stamps[0])
    warnings = [
        f"timestamps and offsets differ, first at {stamp}: the offsets are used, so edit those"
        for stamp in retimed[:1]
    ]
    return schemas.Saved(segments, language=saved.result.language, warnings=warnings)


def _cpp_words(tokens: list[schemas.CppToken]) -> list[Word]:
    """Tokens joined into words or, in a script without spaces, into whole characters."""
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
    runs: list[list[Word]] = []
    pending: list[Word] = []
    for token in tokens:
        if token.offsets is None:
            return []
        text = utf8.decode(_bytes(token.text))
        start, end = token.offsets.start / 1000, token.offsets.end / 1000
        pending.append(Word(text, start, end, token.p or 0.0))
        if text:
            if not runs or text[0].isspace() or UNSPACED.match(text):
                runs.append([])
            runs[-1] += pending
            pending = []
    return [
        Word(
            "".join(piece.word for piece in run),
            run[0].start,
            run[-1].end,
            fmean(piece.probability for piece in run),
        )
        for run in runs
    ]


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise TranscriptError(_NOT_UTF8) from error
