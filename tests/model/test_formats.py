"""tiny's weights in each format that is read."""

import base64
import gzip
import hashlib
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
import whisper
from safetensors.torch import save_file

from tests.model.writers import write_ggml, write_pt
from whisper_gpu import load_model
from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import official, open_checkpoint, tensor_shapes
from whisper_gpu.model.checkpoints.hub import locate

# For each kind: how the SHA-256 starts of the file that whisper.cpp 1.8.3's whisper-quantize makes
# from our f16 file of tiny, and the bits that a weight keeps.
QUANTISED = {
    "q4_0": ("d91d9224377f31ee", 4),
    "q4_1": ("fed07421264fc60f", 4),
    "q5_0": ("e3d4a03bd97a0c95", 5),
    "q5_1": ("850d44e38534f303", 5),
    "q8_0": ("a5e4b7124b091935", 8),
}
GREEDY = {"language": "en", "beam_size": 1, "temperature": 0}


def write_bare_folder(_, path):
    path.mkdir()
    shutil.copy(locate("tiny", None) / "model.safetensors", path)
    return path


WRITERS = {
    "openai-whisper": write_pt,
    "ggml f16": write_ggml,
    "ggml f32": lambda model, path: write_ggml(model, path, "f32"),
    "weights alone": write_bare_folder,
}


@pytest.fixture
def scratch(tmp_path):
    """A path with no suffix to go by. pytest would keep these large files for three runs."""
    yield tmp_path / "model"
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def expected(tiny_model, samples):
    return tiny_model.transcribe(samples[1].path, **GREEDY, word_timestamps=True)


@pytest.mark.parametrize("writer", WRITERS)
def test_unquantised_formats_give_the_same_tokens_and_word_times(
    writer, scratch, openai_tiny, tiny_checkpoint, expected, samples, device
):
    path = WRITERS[writer](openai_tiny, scratch)
    checkpoint = open_checkpoint(path)
    assert checkpoint.config == tiny_checkpoint.config
    for name in tensor_shapes(checkpoint.config):
        assert torch.equal(checkpoint.read(name).float(), tiny_checkpoint.read(name)), name
    text_tokens = range(checkpoint.tokenizer.eot)
    pieces = [
        [c.tokenizer.to_bytes([t]) for t in text_tokens] for c in (checkpoint, tiny_checkpoint)
    ]
    assert pieces[0] == pieces[1]

    with load_model(path, device=device, compute_type="float32") as model:
        result = model.transcribe(samples[1].path, **GREEDY, word_timestamps=True)
    for ours, theirs in zip(result.segments, expected.segments, strict=True):
        assert ours.tokens == theirs.tokens
        assert [(w.start, w.end) for w in ours.words] == [(w.start, w.end) for w in theirs.words]


@pytest.mark.parametrize("kind", QUANTISED)
def test_files_that_whisper_cpp_quantised(
    kind, scratch, openai_tiny, tiny_checkpoint, samples, device
):
    digest, bits = QUANTISED[kind]
    path = write_ggml(openai_tiny, scratch, kind)
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(digest)
    checkpoint = open_checkpoint(path)
    for name in tensor_shapes(checkpoint.config):
        exact = tiny_checkpoint.read(name)
        step = 2 * exact.abs().max() / (2**bits - 1)  # the widest that any block's can be
        error = checkpoint.read(name) - exact
        assert error.abs().max() <= step, name
        assert error.norm() <= 2 / 2**bits * exact.norm(), name
    with load_model(path, device=device) as model:
        assert "young man" in model.transcribe(samples[1].path, **GREEDY).text


def test_opening_a_ggml_file_reads_no_weights(scratch, openai_tiny):
    path = write_ggml(openai_tiny, scratch)
    tracemalloc.start()
    try:
        open_checkpoint(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4


@pytest.mark.parametrize("n_vocab", [51864, 51866])
@pytest.mark.parametrize("write", [write_pt, write_ggml])
def test_the_other_vocabularies(write, n_vocab, scratch, bare_machine):
    n_mels = 128 if n_vocab == 51866 else 80
    sizes = whisper.ModelDimensions(n_mels, 1500, 64, 1, 2, n_vocab, 448, 64, 1, 1)
    checkpoint = open_checkpoint(write(whisper.Whisper(sizes), scratch))
    assert (checkpoint.config.n_vocab, checkpoint.config.n_mels) == (n_vocab, n_mels)
    theirs = whisper.tokenizer.get_tokenizer(n_vocab > 51864)
    assert checkpoint.tokenizer.encode(" Grüße, world") == theirs.encode(" Grüße, world")


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        save_file,
        lambda state, path: torch.save(
            {"epoch": 3, "state_dict": {f"model._orig_mod.{n}": t for n, t in state.items()}}, path
        ),
    ],
    ids=["state_dict", "safetensors", "lightning"],
)
def test_what_training_scripts_save(save, narrow, tmp_path, bare_machine):
    folder = tmp_path / "run"
    folder.mkdir()
    save(narrow.state_dict(), folder / "last.ckpt")
    (folder / "training_args.bin").touch()
    for path in (folder, folder / "last.ckpt"):
        weight = open_checkpoint(path).read("decoder.layers.0.encoder_attn.k_proj.weight")
        assert torch.equal(weight, narrow.decoder.blocks[0].cross_attn.key.weight)


@pytest.mark.parametrize("write", [write_pt, write_ggml])
def test_another_head_size_is_refused(write, scratch):
    model = whisper.Whisper(whisper.ModelDimensions(80, 1500, 64, 1, 1, 51865, 448, 64, 2, 1))
    with pytest.raises(ModelError, match="head size is 32"):
        open_checkpoint(write(model, scratch))


@pytest.mark.parametrize("name", official.MODELS)
def test_the_alignment_heads_are_openai_whispers(name):
    shape = _, n_state, _, n_text_layer = official.MODELS[name].shape
    flags = np.frombuffer(gzip.decompress(base64.b85decode(whisper._ALIGNMENT_HEADS[name])), bool)
    heads = np.argwhere(flags.reshape(n_text_layer, n_state // 64))
    assert official.alignment_heads(shape, f"ggml-{name}-q5_0.bin") == list(map(tuple, heads))


def test_heads_are_not_guessed_between_large_v1_and_v2():
    assert official.alignment_heads(official.MODELS["large-v2"].shape, "large.pt") == []
