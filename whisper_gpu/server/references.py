"""`known_speaker_names[]` and `known_speaker_references[]`: voices sent within the request."""

import base64
import re

from whisper_gpu.arguments import Kind
from whisper_gpu.errors import OptionError

NAMES_FIELD, REFERENCES_FIELD = "known_speaker_names", "known_speaker_references"
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)


def _audio_of(url: str) -> bytes:
    """Nothing else is taken, so a request cannot make the server open a path or an address."""
    if not (start := _DATA_URL.match(url)):
        raise OptionError(
            f"{REFERENCES_FIELD} must hold the audio itself, as data:audio/wav;base64,... "
            "and not a path or an address"
        )
    try:
        return base64.b64decode("".join(url[start.end() :].split()), validate=True)
    except ValueError:
        raise OptionError(f"{REFERENCES_FIELD} is not valid base64: encode it again") from None


REFERENCE = Kind("URL", "a data URL", convert=_audio_of)
