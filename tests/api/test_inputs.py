"""A call works on what its input held when it was made."""

import contextlib
import threading

import numpy as np
import pytest
import torch

from tests.audio.made import save
from tests.transcription.material import clip
from whisper_gpu import AudioError
from whisper_gpu.audio import captured, load_audio

QUICK = {"language": "en", "beam_size": 1}
A, B = clip(2), clip(5)[: len(clip(2))]
WORDS_OF_A = "young man"


@contextlib.contextmanager
def held_up(model):
    """No call starts to read its audio until the block is left."""
    is_held, go = threading.Event(), threading.Event()

    async def hold():
        is_held.set()
        go.wait()

    model._engine().submit(hold())
    is_held.wait()
    try:
        yield
    finally:
        go.set()


def test_an_array_may_be_filled_again_once_submit_returns(tiny_model):
    buffer = A.copy()
    with held_up(tiny_model):
        future = tiny_model.submit(buffer, **QUICK)
        buffer[:] = B
    assert WORDS_OF_A in future.result().text


def test_and_once_a_stream_is_made(tiny_model):
    buffer = A.copy()
    stream = tiny_model.stream(buffer, **QUICK)
    buffer[:] = B
    assert WORDS_OF_A in stream.result().text


def test_and_once_transcribe_many_has_taken_it(tiny_model):
    def inputs(buffer):
        with held_up(tiny_model):
            yield buffer
            buffer[:] = B
            yield {"audio": buffer}
            buffer[:] = 0

    a, b = tiny_model.transcribe_many(inputs(A.copy()), **QUICK)
    assert WORDS_OF_A in a.result.text
    assert "might even" in b.result.text


def test_and_once_it_is_fed_to_a_live_stream(tiny_model):
    buffer = A.copy()
    with tiny_model.live(**QUICK) as live:
        with held_up(tiny_model):
            live.feed(buffer)
            buffer[:] = B
        assert WORDS_OF_A in live.result().text


def test_a_file_written_again_after_submit_is_refused(tiny_model, tmp_path):
    (path := tmp_path / "chunk.wav").write_bytes(save(A))
    with held_up(tiny_model):
        future = tiny_model.submit(path, split_channels=True, **QUICK)
        path.write_bytes(save(B))
    with pytest.raises(AudioError, match=r"chunk\.wav: it changed"):
        future.result()


@pytest.mark.parametrize(
    "view",
    [
        torch.from_numpy,
        lambda array: array[:, None],
        lambda array: np.broadcast_to(array, (2, len(A))),
    ],
    ids=["tensor", "column", "read-only"],
)
@pytest.mark.parametrize("at_once", [10_000, 10**9], ids=["in parts", "whole"])
def test_every_view_of_an_array_is_copied(view, at_once, monkeypatch):
    monkeypatch.setattr("whisper_gpu.audio.sources._COPIED_AT_ONCE", at_once)
    buffer = A.copy()
    source = captured(view(buffer))
    buffer[:] = B
    np.testing.assert_array_equal(load_audio(source), A)


@pytest.mark.parametrize(
    "view", [lambda buffer: buffer, memoryview], ids=["bytearray", "memoryview"]
)
def test_the_bytes_of_a_file_are_copied(view):
    buffer = bytearray(save(A))
    source = captured(view(buffer))
    buffer[:] = save(B)
    np.testing.assert_array_equal(load_audio(source), A)


def test_a_file_of_samples_that_is_mapped_read_only_stays_on_disk(tmp_path):
    np.save(tmp_path / "long.npy", A)
    mapped = np.load(tmp_path / "long.npy", mmap_mode="r")
    assert np.shares_memory(captured(mapped), mapped)
