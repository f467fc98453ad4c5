"""A recording's result as one row of a table, and tables as Parquet or JSON Lines."""

import io
import json
from collections.abc import Collection, Iterable
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from whisper_gpu.errors import WhisperError
from whisper_gpu.transcript import Transcript

Row = dict[str, Any]

_TIMES = [("start", pa.float64()), ("end", pa.float64())]
_WORD = pa.struct([("word", pa.string()), *_TIMES, ("probability", pa.float64())])
_SEGMENT = pa.struct(
    [
        ("id", pa.int32()),
        ("seek", pa.int64()),
        *_TIMES,
        ("text", pa.string()),
        ("tokens", pa.list_(pa.int32())),
        ("temperature", pa.float64()),
        ("avg_logprob", pa.float64()),
        ("compression_ratio", pa.float64()),
        ("no_speech_prob", pa.float64()),
        ("words", pa.list_(_WORD)),
        ("language", pa.string()),
        ("channel", pa.int32()),
    ]
)
# Spelled out, so that a batch of failures or of silence has the same types as any other.
RESULT = pa.schema(
    [
        ("text", pa.string()),
        ("segments", pa.list_(_SEGMENT)),
        ("language", pa.string()),
        ("language_probability", pa.float64()),
        ("duration", pa.float64()),
        ("model", pa.string()),
        ("warnings", pa.list_(pa.string())),
        ("notes", pa.list_(pa.string())),
        ("error", pa.string()),
    ]
)
ROW = RESULT.insert(0, pa.field("path", pa.string()))
# What a worker tells the driver: a row, its `Origin` as JSON, and remarks on writing its files.
REPORT = pa.schema([*ROW, ("origin", pa.string()), ("remarks", pa.list_(pa.string()))])


_SPEAKER = ("speaker", pa.string())
_LABELLED_WORDS = pa.field("words", pa.list_(pa.struct([*_WORD, _SPEAKER])))
_LABELLED_SEGMENT = pa.struct(
    [*(_LABELLED_WORDS if f.name == "words" else f for f in _SEGMENT), _SPEAKER]
)
_LABELS = [
    ("speakers", pa.list_(pa.string())),
    ("turns", pa.list_(pa.struct([*_TIMES, _SPEAKER, ("channel", pa.int32())]))),
    ("overlaps", pa.list_(pa.struct([*_TIMES, ("speakers", pa.list_(pa.string()))]))),
]


def with_speakers(schema: pa.Schema) -> pa.Schema:
    """Only rows with labels have their fields, so that others fit the tables that users have."""
    segments = pa.field("segments", pa.list_(_LABELLED_SEGMENT))
    return pa.schema([*schema.set(schema.get_field_index("segments"), segments), *_LABELS])


def printable(text: str) -> str:
    """Arrow holds only Unicode, and a file's name may hold other bytes."""
    return text.encode(errors="backslashreplace").decode()


def result_row(result: Transcript | BaseException) -> Row:
    if isinstance(result, Transcript):
        remarks = {key: list(map(printable, result[key])) for key in ("warnings", "notes")}
        return result.to_dict() | remarks
    kind = "" if isinstance(result, WhisperError) else f"{type(result).__name__}: "
    return {"error": printable(f"{kind}{result}")}


def failure_row(path: str, cause: str) -> Row:
    return {"path": printable(path), "error": printable(cause)}


def is_failure_row(row: Row) -> bool:
    """Whether it holds all that `failure_row` is saved as, and no more."""
    if not isinstance(row, dict) or list(row) != ROW.names:
        return False
    return [key for key, value in row.items() if value is not None] == ["path", "error"]


def as_table(rows: Iterable[Row], schema: pa.Schema = ROW) -> pa.Table:
    return pa.Table.from_pylist(list(rows), schema)


def encode(table: pa.Table, format: str) -> bytes:
    if format == "jsonl":
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
        return "".join(lines).encode()
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    return file.getvalue()


def read_columns(file: BinaryIO, format: str, columns: list[str] | None = None) -> list[Row]:
    if format == "jsonl":
        rows = (json.loads(line) for line in file.read().splitlines() if line.strip())
        return [{column: row[column] for column in columns} if columns else row for row in rows]
    return pq.read_table(file, columns=columns).to_pylist()


def without(data: bytes, format: str, paths: Collection[str]) -> bytes:
    """A saved table less the rows of these paths. It is empty if no row is left."""
    if format == "jsonl":
        lines = (line for line in data.splitlines(keepends=True) if line.strip())
        return b"".join(line for line in lines if json.loads(line)["path"] not in paths)
    table = pq.read_table(pa.BufferReader(data))
    table = table.filter([path not in paths for path in table["path"].to_pylist()])
    return encode(table, format) if table.num_rows else b""
