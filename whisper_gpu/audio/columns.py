"""The values of an audio column of Hugging Face `datasets`, which carry their own sample rate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whisper_gpu.errors import AudioError


def is_column_value(given: object) -> bool:
    if isinstance(given, Mapping):
        return {"array", "sampling_rate"} <= given.keys() or {"bytes", "path"} <= given.keys()
    return hasattr(given, "get_all_samples")  # torchcodec's decoder, from `datasets` 4 on


def unwrapped(given: Any, sample_rate: int | None) -> tuple[Any, int | None]:
    """The source and the rate in a column's value. Anything else is passed on as it is."""
    if not is_column_value(given):
        return given, sample_rate
    if not isinstance(given, Mapping):
        try:
            decoded = given.get_all_samples()
        except (RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise AudioError(f"the dataset cannot decode the audio: {cause}") from error
        samples, rate = decoded.data, decoded.sample_rate
    elif "array" in given:
        samples, rate = given["array"], given["sampling_rate"]
    else:  # with decode=False
        return given["path"] if given["bytes"] is None else given["bytes"], None
    if sample_rate not in (None, rate):
        raise AudioError(f"the audio says that it is at {rate} Hz: drop sample_rate={sample_rate}")
    return np.array(samples) if isinstance(samples, list) else samples, int(rate)
