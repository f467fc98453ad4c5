"""The dialogue in surround sound.

A film's dialogue is in its centre channel, and the music and effects in the others would drown it
in any fixed downmix. Yet the centre alone would lose a voice off screen, stereo that was saved as
5.1, or a meeting with a microphone on each channel. So the voice detector chooses, twice a second:

- the centre, where it holds speech;
- elsewhere, the channels that do;
- in a pause, those of the nearest speech; and far from any speech, all but the bass channel.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from whisper_gpu.audio.mixer import Mixer
from whisper_gpu.audio.ranges import Blocks
from whisper_gpu.audio.vad import CHUNK, CONTEXT, N_HIDDEN, Silero
from whisper_gpu_kernels import for_device

_CENTRE, _BASS = "FC", ("LFE", "LFE2")  # FFmpeg's names

_STRETCH = 16 * CHUNK  # samples that get one choice of channels: about 0.5 s
_BATCH = 32  # stretches that the detector hears at once
_REACH = 8  # stretches on either side of speech that keep its channels
_BREATH = 2  # stretches for which the centre may pause and still keep out voices in the background
# The probability above which a chunk is speech. Dialogue is expected in the centre. In any other
# channel a false alarm would let in loud effects, so the detector must be surer there.
_SPEECH_IN_CENTRE, _SPEECH_ELSEWHERE = 0.5, 0.9
_SPEECH_CHUNKS = 3  # that make a stretch speech: about 0.1 s
_LEVEL = 0.3  # root mean square that each channel is raised to, since quiet speech is missed
_MAX_GAIN = 300.0
_CROSSTALK = 0.01  # a channel at this share of the loudest one's level holds nothing of its own
_AUDIBLE = 0.01  # the peak above which leaving a channel out is worth a note


def dialogue(blocks: Iterator[np.ndarray], names: Sequence[str], mixer: Mixer) -> Blocks:
    """From blocks of (samples, channels) at 16 kHz to mono ones, in which NaN stays NaN."""
    voiced = [index for index, name in enumerate(names) if name not in _BASS]
    centre = voiced.index(names.index(_CENTRE)) if _CENTRE in names else None
    waiting = np.empty((0, len(voiced)), np.float32)  # samples whose choice is still open
    speech = np.zeros((_REACH, len(voiced)), bool)  # by stretch, from `_REACH` before those samples
    for batch, is_last in _batches(block[:, voiced] for block in blocks):
        waiting = np.concatenate([waiting, batch])
        speech = np.concatenate([speech, _find_speech(np.nan_to_num(batch), centre)])
        n_settled = len(speech) - _REACH - (0 if is_last else _REACH)
        choices = (_choose(speech, _REACH + index, centre) for index in range(n_settled))
        for chosen, run in itertools.groupby(choices):
            samples, waiting = np.split(waiting, [len(list(run)) * _STRETCH])
            if np.abs(np.delete(samples, chosen, axis=1)).max(initial=0) > _AUDIBLE:
                mixer.notes.add(
                    f"of its {len(names)} channels, only those with the dialogue were used: "
                    "split_channels transcribes each"
                )
            yield mixer.to_marked_mono(samples[:, chosen])
        speech = speech[n_settled:]


def _batches(blocks: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    """Of a fixed size, so that no choice depends on how a decoder delivers its samples."""
    rest = None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block])
        while len(rest) > _BATCH * _STRETCH:
            batch, rest = np.split(rest, [_BATCH * _STRETCH])
            yield batch, False
    if rest is not None and len(rest):
        yield rest, True


def _choose(speech: np.ndarray, stretch: int, centre: int | None) -> list[int]:
    if centre is not None:
        spoken = np.flatnonzero(speech[:, centre])
        before, after = spoken[spoken <= stretch], spoken[spoken >= stretch]
        if len(before) and len(after) and after[0] - before[-1] <= _BREATH + 1:
            return [centre]
    # The stretches on both sides count, so that two speakers who take turns each keep their edges.
    for distance in range(1, _REACH + 1):
        nearby = speech[stretch - distance : stretch + distance + 1].any(axis=0)
        if nearby.any():
            return np.flatnonzero(nearby).tolist()
    return list(range(speech.shape[1]))


def _find_speech(samples: np.ndarray, centre: int | None) -> np.ndarray:
    """(stretches, channels). The other channels are not listened to while the centre speaks."""
    padded = np.pad(samples.T, [(0, 0), (0, -len(samples) % _STRETCH)])
    stretches = padded.reshape(len(padded), -1, _STRETCH)
    levels = stretches.reshape(*stretches.shape[:2], -1, CHUNK).std(axis=3).max(axis=2)
    is_open = levels > _CROSSTALK * levels.max(axis=0)
    speech = np.zeros_like(is_open)
    for channel in sorted(range(len(stretches)), key=lambda channel: channel != centre):
        if (heard := is_open[channel]).any():
            gain = _LEVEL / np.maximum(levels[channel, heard], _LEVEL / _MAX_GAIN)
            probabilities = _speech_probabilities(stretches[channel, heard] * gain[:, None])
            threshold = _SPEECH_IN_CENTRE if channel == centre else _SPEECH_ELSEWHERE
            speech[channel, heard] = (probabilities > threshold).sum(axis=1) >= _SPEECH_CHUNKS
        if channel == centre:
            is_open &= ~speech[channel]
    return speech.T


@torch.inference_mode()
def _speech_probabilities(stretches: np.ndarray) -> np.ndarray:
    """From (stretches, samples) to (stretches, chunks)."""
    samples = torch.from_numpy(np.pad(stretches.ravel(), (CONTEXT, 0)))
    features = _detector().features(samples.unfold(0, CONTEXT + CHUNK, CHUNK))
    lengths, state = torch.tensor([len(features)], device="cpu"), features.new_zeros(1, 2, N_HIDDEN)
    probabilities = _detector().probabilities(features[None], lengths, state).numpy()
    return probabilities.reshape(len(stretches), -1)


@functools.cache
def _detector() -> Silero:
    """On the CPU, since audio is decoded before, and apart from, any model's device."""
    device = torch.device("cpu")
    return Silero(for_device(device), device)
