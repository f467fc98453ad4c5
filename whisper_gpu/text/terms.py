"""A user's names and terms, as they give them: in a line, a list or a file."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from whisper_gpu.errors import OptionError

MAX_TERMS = 5000
MAX_CHARACTERS = 500_000  # of all terms together

_FILE_ENDINGS = (".txt", ".csv", ".tsv")
_SEPARATORS = re.compile(r"[,;\t\r\n\uff0c\u3001\uff1b]")  # the last three are Chinese and Japanese
# Bullets, and the byte order marks of files that were joined.
_LIST_MARKS = re.compile(r"(?m)^[ \t]*[-*•][ \t]+|\ufeff")


def checked_terms(given: str | os.PathLike[str] | Iterable[str]) -> tuple[str, ...]:
    """Text that ends as a list's file does is a path. An item of a list never is."""
    is_name = isinstance(given, str) and given.lower().endswith(_FILE_ENDINGS)
    if isinstance(given, os.PathLike) or is_name:
        text = _read(Path(str(given)))
    elif isinstance(given, str) and os.path.exists(given) and not os.path.isdir(given):
        raise OptionError(
            f"hotwords is the name of the file {given}: save the list as .txt, .csv or .tsv, "
            "or put a comma after the name if it is a term"
        )
    else:
        text = given if isinstance(given, str) else "\n".join(given)
    if len(text) > MAX_CHARACTERS:
        raise OptionError(f"hotwords has over {MAX_CHARACTERS} characters: give only the terms")
    text = _LIST_MARKS.sub("", unicodedata.normalize("NFC", text))
    parts = (" ".join(part.split()).strip('"') for part in _SEPARATORS.split(text))
    terms = sorted({part for part in parts if any(map(str.isalnum, part))})
    if len(terms) > MAX_TERMS:
        raise OptionError(f"hotwords has {len(terms)} terms, and the limit is {MAX_TERMS}")
    return tuple(terms)


def _read(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(4 * MAX_CHARACTERS + 4)  # enough to show that a file is too long
        lines = data.decode(json.detect_encoding(data)).splitlines()
        return "\n".join(line for line in lines if not line.startswith("# "))
    except OSError as error:
        raise OptionError(f"cannot read the hotwords in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise OptionError(f"cannot read the hotwords in {path}: save it as UTF-8 text") from None
