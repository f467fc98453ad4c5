"""Damaged files, and formats that are not read: each is named, with what to do instead."""

import argparse
import json
import random
import struct
import zipfile

import gguf
import onnx
import pytest
import torch
from safetensors.torch import save_file

from tests.model.writers import write_ggml, write_pt
from whisper_gpu import load_model
from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import open_checkpoint, tensor_shapes

WRITERS = {
    "pt": write_pt,
    "safetensors": lambda model, path: save_file(model.state_dict(), path),
    "ggml f16": write_ggml,
    "ggml q5_1": lambda model, path: write_ggml(model, path, "q5_1"),
}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 151061672\n"
CTRANSLATE2 = struct.pack("<IH", 6, 12) + b"WhisperSpec\0" + bytes(100)

pytestmark = pytest.mark.usefixtures("bare_machine")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model" / "weights.bin"


def refusal(path):
    with pytest.raises(ModelError) as caught:
        open_checkpoint(path)
    message = str(caught.value)
    assert str(path) in message
    assert "\n" not in message
    return message.removeprefix(f"cannot load the model in {path}")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file(kind, narrow, path):
    WRITERS[kind](narrow, path)
    data = path.read_bytes()
    for size in (0, 3, 30, 1000, 200_000, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:size])
        message = refusal(path)
        assert "truncated" in message, size
        assert "download or copy it again" in message


@pytest.mark.parametrize("kind", WRITERS)
def test_a_download_whose_end_is_still_zeros(kind, narrow, path):
    WRITERS[kind](narrow, path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(ModelError, match=r"truncated or damaged.*download or copy it again"):
        load_model(path, device="cpu")


def test_dimensions_of_another_kind_are_ignored(narrow, path):
    torch.save({"dims": [80, 1500], "model_state_dict": narrow.state_dict()}, path)
    assert open_checkpoint(path).config.n_state == narrow.dims.n_audio_state


def test_a_ggml_file_cut_between_two_tensors(narrow, path):
    data = write_ggml(narrow, path).read_bytes()
    path.write_bytes(data[: data.rindex(b"decoder.ln.bias") - 16])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("kind", WRITERS)
def test_damage_to_a_files_structure_gives_a_model_or_a_model_error(kind, narrow, path):
    WRITERS[kind](narrow, path)
    data = path.read_bytes()
    places = [0, data.index(b"encoder.conv1.weight") - 24, len(data) - 64]
    generator = random.Random(0)
    n_refused = 0
    for start in places * 3:
        damaged = bytearray(data)
        offset = start + generator.randrange(56)
        damaged[offset : offset + 4] = generator.randbytes(4)
        path.unlink()  # the last one may still be mapped
        path.write_bytes(damaged)
        try:
            checkpoint = open_checkpoint(path)
            for name, shape in tensor_shapes(checkpoint.config).items():
                assert checkpoint.read(name).shape == shape
        except ModelError:
            n_refused += 1
    assert n_refused


def write_gguf(path):
    writer = gguf.GGUFWriter(path, "whisper")
    writer.write_header_to_file()
    writer.close()


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("whisper/config.json", "{}")


def write_old_pickle(path):
    torch.save({"weight": torch.zeros(2)}, path, _use_new_zipfile_serialization=False)


def write_onnx(path):
    path.write_bytes(onnx.helper.make_model(onnx.GraphProto(name="encoder")).SerializeToString())


def tensors(*names):
    return lambda path: save_file({name: torch.zeros(2) for name in names}, path)


@pytest.mark.parametrize(
    ("write", "cause", "remedy"),
    [
        (lambda path: path.write_bytes(CTRANSLATE2), "CTranslate2", "such as turbo"),
        (write_gguf, "GGUF", "whisper.cpp"),
        (write_onnx, "ONNX", "transformers"),
        (write_old_pickle, "torch 1.5", "torch.save"),
        (write_zip, "zip archive", "unpack"),
        (lambda path: path.write_text(LFS_POINTER), "Git LFS pointer", "git lfs pull"),
        (lambda path: path.write_text("<!DOCTYPE html>"), "web page", "download"),
        (lambda path: path.write_bytes(b"RIFF" + bytes(99)), "no known format", "such as turbo"),
        (tensors("base_model.model.fc1.lora_A.weight"), "LoRA adapter", "merge_and_unload"),
        (tensors("encoder.blocks.0.mlp1.weight"), "MLX", "transformers"),
        (tensors("wav2vec2.encoder.layer_norm.bias"), "not Whisper's", "choose"),
        (tensors("encoder.conv1.weight", "proj_out.weight"), "not Whisper's", "choose"),
        (lambda path: torch.save([1, 2], path), "not Whisper's", "choose"),
        (lambda path: path.write_bytes(b"lmgg" + bytes(range(99))), "not Whisper's", "choose"),
        (lambda path: torch.save({"a": argparse.Namespace()}, path), "Namespace", "state_dict"),
    ],
)
def test_another_format_is_recognised_by_its_content(write, cause, remedy, path):
    write(path)
    for given in (path, path.parent):
        with pytest.raises(ModelError, match=f"{cause}.*: .*{remedy}"):
            open_checkpoint(given)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.json": {"suppress_ids": [1]}, "model.bin": ""}, "CTranslate2"),
        ({"adapter_config.json": {}, "adapter_model.safetensors": ""}, "LoRA adapter"),
        ({"config.json": {"model_type": "bert"}, "model.safetensors": ""}, "a bert model"),
        ({"config.json": {"quantization_config": {"bits": 4}}}, "unquantised"),
        ({"model.safetensors": LFS_POINTER}, "model.safetensors is a Git LFS pointer"),
        ({"config.json": LFS_POINTER}, "config.json is a Git LFS pointer"),
        ({"onnx/encoder.onnx": "\x08\x08\x12", "onnx/decoder.onnx": "\x08\x08\x12"}, "ONNX"),
        ({"a.pt": "", "b.pt": ""}, "give the path of one (a.pt, b.pt)"),
        ({"notes.txt": ""}, "no weights"),
    ],
)
def test_a_folder_that_cannot_be_loaded(files, cause, path):
    for name, contents in files.items():
        file = path.parent / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    assert cause in refusal(path.parent)


def test_another_quantisation_is_named(narrow, path):
    data = bytearray(write_ggml(narrow, path, "q4_0").read_bytes())
    type_code = data.index(b"decoder.token_embedding.weight") - 12
    data[type_code] = gguf.GGMLQuantizationType.Q4_K
    path.write_bytes(data)
    assert "q4_k tensors, which are not read: use a file in f32, f16, q4_0" in refusal(path)


def test_quantised_blocks_of_an_older_layout(narrow, path):
    assert "May 2023" in refusal(write_ggml(narrow, path, "q5_1", file_type=9))
    assert "May 2023" in refusal(write_ggml(narrow, path, "q8_0", file_type=1007))
    assert open_checkpoint(write_ggml(narrow, path, "q5_1", file_type=1009)).config.n_state == 64
