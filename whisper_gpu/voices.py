"""The values of `speaker_names` and `known_speakers`: people's names, and samples of voices."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from whisper_gpu.arguments import Kind, several
from whisper_gpu.errors import OptionError

MOST_SPEAKERS = 100  # that a caller may ask for, or give samples of
_LONGEST_NAME = 100  # characters
_LARGEST_SAMPLE = 50_000_000  # bytes; options are held in memory, and sent to every worker


@dataclass(frozen=True)
class VoiceSample:
    name: str
    data: bytes = field(repr=False)  # an audio file's
    digest: str  # of the data


def _is_name(given: Any) -> bool:
    if not isinstance(given, str) or not 0 < len(given.strip()) <= _LONGEST_NAME:
        return False
    # Control characters would break a line or a column, and lone surrogates cannot be saved.
    return not any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in given)


NAME = Kind("NAME", f"a name of 1 to {_LONGEST_NAME} characters, on one line", _is_name, str.strip)
NAMES = several(NAME, "names separated by commas")


def _sample(given: Any) -> VoiceSample:
    """The file is read once, here, so that every recording is compared with the same bytes."""
    if isinstance(given, VoiceSample):
        return given
    pair = given.split("=", 1) if isinstance(given, str) else given
    if not (isinstance(pair, list | tuple) and len(pair) == 2):
        raise OptionError(f"a known speaker cannot be {given!r:.80}: give NAME=FILE")
    name, audio = NAME.check("a known speaker's name", pair[0]), pair[1]
    if isinstance(audio, str | os.PathLike):
        try:
            with open(os.path.expanduser(audio), "rb") as file:
                audio = file.read(_LARGEST_SAMPLE + 1)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            message = f"cannot read the sample of {name!r}, {os.fspath(pair[1])!r} ({cause})"
            raise OptionError(f"{message}: check the path") from None
    if not isinstance(audio, bytes):
        kind = type(audio).__name__
        raise OptionError(f"the sample of {name!r} cannot be {kind}: give a file's path or bytes")
    if len(audio) > _LARGEST_SAMPLE:
        raise OptionError(f"the sample of {name!r} is over 50 MB: give 5 to 30 s of that person")
    return VoiceSample(name, audio, hashlib.sha256(audio).hexdigest())


def _samples(given: Any) -> tuple[VoiceSample, ...]:
    items = [given] if isinstance(given, str) else given
    items = list(items.items() if isinstance(items, Mapping) else items)
    if len(items) > MOST_SPEAKERS:
        raise OptionError(f"known_speakers has {len(items)} samples: give at most {MOST_SPEAKERS}")
    return tuple(map(_sample, items))


SAMPLES = Kind(
    "NAME=FILE",
    "a dict from names to audio files",
    lambda given: isinstance(given, Iterable) and not isinstance(given, bytes),
    _samples,
    from_text=_sample,
    keeps_text=True,
)
