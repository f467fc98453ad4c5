"""Pairs of an old and a new spelling, as users give them: in a file, a dict, a list or a line."""

import csv
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from whisper_gpu.errors import OptionError

Pair = tuple[str, str]

MAX_PAIRS, MAX_LENGTH = 20_000, 200  # the length is a spelling's, in characters
_MAX_FILE_BYTES = 8 << 20
_ARROWS = ("=>", "->", "→")
_DELIMITERS = ("\t", "=", ";", ",")  # around which a spreadsheet may put quotes
_QUOTED = re.compile(r'^\s*["“]([^"“”]*)["”]\s*$')
_OLD_HEADINGS = {"old", "from", "wrong", "find", "search", "original", "source", "heard", "before"}
_NEW_HEADINGS = {"new", "to", "right", "correct", "replace", "replacement", "target", "after"}


def checked_pairs(given: Any) -> tuple[Pair, ...]:
    """From a file's path, a mapping or a list of pairs. Their order has no meaning."""
    if isinstance(given, str | os.PathLike):
        given = read_pairs(given)
    pairs: dict[str, str] = {}
    for pair in given.items() if isinstance(given, Mapping) else given:
        old, new = _checked_pair(pair)
        if pairs.setdefault(old, new) != new:
            raise OptionError(f"replace turns {old!r} into {pairs[old]!r} and {new!r}: keep one")
        if len(pairs) > MAX_PAIRS:
            raise OptionError(f"replace has more than {MAX_PAIRS} pairs: give fewer")
    return tuple(sorted(pairs.items()))


def _checked_pair(pair: Any) -> Pair:
    is_pair = isinstance(pair, list | tuple) and [isinstance(s, str) for s in pair] == [True, True]
    if not is_pair or not pair[0].strip():
        raise OptionError(f"replace cannot hold {pair!r:.80}: give an old and a new spelling")
    old, new = (" ".join(spelling.split()) for spelling in pair)
    if max(len(old), len(new)) > MAX_LENGTH:
        raise OptionError(f"replace cannot hold {pair!r:.80}: the limit is {MAX_LENGTH} characters")
    return old, new


def split_pair(line: str) -> Pair:
    """One pair, written as `old => new`."""
    if len(line.strip("\r\n").splitlines()) > 1:
        raise OptionError(f"replace cannot hold {line!r:.80}: give each pair by itself")
    for separator in (*_ARROWS, *_DELIMITERS):
        if len(cells := _cells(line.strip("\r\n"), separator)) == 2:
            return _checked_pair(cells)
    raise OptionError(f"replace cannot hold {line!r:.80}: write old => new")


def read_pairs(path: str | os.PathLike[str]) -> Iterable[Any]:
    """A pair on each line, or a JSON object. Blank lines and those after `# ` are passed over."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise OptionError(f"it is over {_MAX_FILE_BYTES >> 20} MB: give a list of spellings")
        text = data.decode(json.detect_encoding(data))
        if text.lstrip().startswith("{"):
            return json.loads(text, object_pairs_hook=list)
        return _pairs_in_lines(text.splitlines())
    except OSError as error:
        cause = f"{error.strerror}: give the path of a file with lines of old => new"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text: save it as UTF-8"
    except (json.JSONDecodeError, csv.Error, OptionError) as error:
        cause = str(error)
    raise OptionError(f"cannot read the replacements in {path}: {cause}")


def _pairs_in_lines(lines: list[str]) -> list[list[str]]:
    """The separator is the first that gives every line two cells, so spellings may hold others."""
    rows = {
        number: line
        for number, line in enumerate(lines, start=1)
        if line.strip().strip(" \t,;") and line.split()[0].strip("#")
    }
    misfits = []
    for separator in (*_ARROWS, *_DELIMITERS):
        table = {number: _cells(line, separator) for number, line in rows.items()}
        if misfit := next((number for number, cells in table.items() if len(cells) != 2), None):
            misfits.append(misfit)
            continue
        pairs = list(table.values())
        old, new = (cell.strip().lower() for cell in pairs[0]) if pairs else ("", "")
        return pairs[1:] if old in _OLD_HEADINGS and new in _NEW_HEADINGS else pairs
    number = max(misfits)
    raise OptionError(f"line {number} is {rows[number]!r:.80}: write old => new on every line")


def _cells(line: str, separator: str) -> list[str]:
    if separator in _ARROWS:
        return [_QUOTED.sub(r"\1", cell) for cell in line.split(separator)]
    if any(arrow in line for arrow in _ARROWS) and separator == "=":
        return [line]  # the sign is an arrow's, so other lines have another separator
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return cells[:2] + [cell for cell in cells[2:] if cell.strip()]  # a sheet's empty columns
