"""PCM in every form that a caller may feed."""

import asyncio
from itertools import pairwise

import numpy as np
import pytest
import soxr
import torch

from tests.transcription.material import SAMPLES, clip
from whisper_gpu import AudioError
from whisper_gpu.transcription.live import Inbox


def drain(inbox):
    async def take_all():
        blocks, last = [], False
        while not last:
            block, last = await inbox.take(5000)
            assert last or len(block) % 512 == 0
            blocks.append(block)
        return np.concatenate(blocks)

    inbox.end()
    return asyncio.run(take_all())


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2), (8000, 1), (48000, 3)])
def test_bytes_split_anywhere_give_the_samples_of_the_whole(rate, channels):
    pcm = (soxr.resample(clip(2), 16000, rate) * 32768).round().astype("<i2")
    data, inbox = pcm.repeat(channels).tobytes(), Inbox(rate, channels)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(data), 300))
    for first, stop in pairwise([0, 0, 1, *cuts, len(data)]):
        inbox.feed(data[first:stop])
    assert inbox.seconds == pytest.approx(3, abs=0.2)
    expected = soxr.resample(pcm.astype(np.float32) / 32768, rate, 16000)
    np.testing.assert_allclose(drain(inbox), expected, atol=1e-5)
    assert (inbox.seconds, inbox.warnings) == (0, [])


def test_arrays_of_any_type_and_length_are_copied():
    inbox, block = Inbox(16000, 2), np.full((1, 2), 0.25, np.float32)
    inbox.feed(block)
    block[:] = 0  # as a sound card's buffer is used again
    inbox.feed(np.full((2, 2), 16384, np.int16))
    inbox.feed(torch.tensor([[0.5, 1.0]], dtype=torch.bfloat16))
    inbox.feed(np.empty((0, 2)))
    assert drain(inbox).tolist() == [0.25, 0.5, 0.5, 0.75]


@pytest.mark.parametrize(
    ("pcm", "cause"),
    [
        ("talk.wav", "of type str"),
        (np.array([0, np.nan]), "NaN"),
        (np.zeros((2, 800)), r"shape \(2, 800\) is not \(samples, 1\)"),
        (np.zeros(800, np.int64), "no known full scale"),
        ((SAMPLES / "austen-2.wav").read_bytes()[:100], "a file's header"),
        (b"ID3\x04\0\0\0\0\0\x23", "a file's header"),
        (b"\0\0\0\x1cftypM4A ", "a file's header"),
    ],
    ids=["path", "nan", "shape", "type", "wav", "mp3", "m4a"],
)
def test_bad_audio_is_refused_with_its_cause(pcm, cause):
    with pytest.raises(AudioError, match=cause):
        Inbox(16000, 1).feed(pcm)


def test_half_a_sample_at_the_end_is_a_warning_and_later_audio_an_error():
    inbox = Inbox(16000, 1)
    inbox.feed(bytes(5))
    assert len(drain(inbox)) == 2
    assert "ends inside a sample" in inbox.warnings[0]
    with pytest.raises(AudioError, match="has been ended"):
        inbox.feed(bytes(2))
