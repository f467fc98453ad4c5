"""The exceptions a caller can act on. Each message is one line: the cause, then the remedy."""


class WhisperError(Exception):
    """Base of every error that this package raises on purpose."""


class OptionError(WhisperError, ValueError):
    """An option is unknown, out of range, or does not suit the model."""


class AudioError(WhisperError):
    """An input cannot be read as audio."""


class TooLongError(AudioError):
    """A recording is longer than `max_duration`."""


class NoSpeechError(AudioError):
    """A recording has no speech to detect a language from."""


class ModelError(WhisperError):
    """A model is unknown, cannot be fetched, is damaged, or produced non-finite numbers."""


class DeviceError(WhisperError):
    """The device is missing, or has too little memory for the work."""


class TranscriptError(WhisperError, ValueError):
    """A saved transcript, a subtitle file or a script cannot be read."""


class AlignmentError(WhisperError):
    """A text does not match the recording that it was to be aligned with."""


class Cancelled(WhisperError):  # noqa: N818
    """A transcription was cancelled, or its model closed, before it finished."""
