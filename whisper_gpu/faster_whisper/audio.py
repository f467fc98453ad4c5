"""`decode_audio`."""

import numpy as np
import soxr

from whisper_gpu.audio import SAMPLE_RATE, AudioSource, AudioStream, captured, load_audio
from whisper_gpu.errors import OptionError


def decode_audio(
    input_file: AudioSource, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Mono float32 samples, or those of the left and the right channel."""
    if not 0 < sampling_rate <= SAMPLE_RATE:
        raise OptionError(
            f"sampling_rate cannot be {sampling_rate}: audio is decoded at {SAMPLE_RATE} Hz, "
            "so give that or less"
        )

    def resampled(samples: np.ndarray) -> np.ndarray:
        is_ready = sampling_rate == SAMPLE_RATE
        return samples if is_ready else soxr.resample(samples, SAMPLE_RATE, sampling_rate)

    if not split_stereo:
        return resampled(load_audio(input_file))
    source = captured(input_file)  # a file object can be read only once
    with AudioStream(source) as stream:
        right = min(stream.n_channels - 1, 1)  # a mono file's is its left
    return resampled(_channel(source, 0)), resampled(_channel(source, right))


def _channel(source: AudioSource, number: int) -> np.ndarray:
    with AudioStream(source, channels=slice(number, number + 1)) as stream:
        return np.concatenate([np.empty(0, np.float32), *stream.blocks()])
