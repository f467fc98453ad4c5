"""The options of a transcription, as an alignment takes them."""

from typing import Any

from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options

from .script import Script


def alignment_options(script: Script, **given: Any) -> Options:
    """The script has the right words, so the first hearing needs no beam search."""
    has_channels = any(channel is not None for channel in script.channels)
    if has_channels and None in script.channels:
        raise OptionError("only some of the text's segments have a channel: give each one, or none")
    if given.get("split_channels") and not has_channels:
        raise OptionError("split_channels needs a text whose segments have channels: drop it")
    if given.get("language") is None and not given.get("multilingual"):
        given["language"] = script.language
    needed = {"word_timestamps": True, "split_channels": has_channels}
    options = Options.parse(**({"beam_size": 1} | given | needed))
    if options.task != "transcribe":
        raise OptionError("a translation cannot be aligned: give the text as spoken, and no task")
    if options.mode != "parallel":
        raise OptionError("align needs parallel mode: drop mode and condition_on_previous_text")
    return options
