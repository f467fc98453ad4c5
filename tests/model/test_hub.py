import json
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import errors

from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import available_models
from whisper_gpu.model.checkpoints.hub import locate

INDEX = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})


@pytest.fixture
def hub(monkeypatch):
    """A client that serves `hub.files` into the cache's layout. An exception there is raised."""
    hub = SimpleNamespace(files={}, served=[])

    def download(repository, name, cache_dir):
        contents = hub.files.get(name, errors.RemoteEntryNotFoundError(name, response=Mock()))
        if isinstance(contents, Exception):
            raise contents
        entry = cache_dir / f"models--{repository.replace('/', '--')}"
        for path, text in (("refs/main", "c0ffee"), (f"snapshots/c0ffee/{name}", contents)):
            (entry / path).parent.mkdir(parents=True, exist_ok=True)
            (entry / path).write_text(text)
        hub.served.append(name)
        return str(entry / "snapshots" / "c0ffee" / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


def test_openai_whispers_names_are_all_there():
    import whisper

    assert set(available_models()) == set(whisper.available_models())


def test_one_copy_of_the_weights_is_downloaded_once(hub, tmp_path):
    needed = ["config.json", "vocab.json", "model.safetensors"]
    hub.files = dict.fromkeys([*needed, "tokenizer.json", "pytorch_model.bin"], "{}")
    folder = locate("turbo", tmp_path)
    assert folder.is_relative_to(tmp_path / "models--openai--whisper-large-v3-turbo")
    assert locate("openai/whisper-large-v3-turbo", tmp_path) == folder
    assert hub.served == needed


def test_an_interrupted_download_is_completed_next_time(hub, tmp_path):
    hub.files = {"model.safetensors.index.json": INDEX, "1.safetensors": ""}
    hub.files["2.safetensors"] = OSError("No space left on device")
    with pytest.raises(ModelError, match="No space left"):
        locate("someone/model", tmp_path)
    hub.files["2.safetensors"] = ""
    assert (locate("someone/model", tmp_path) / "2.safetensors").exists()
    assert hub.served.count("1.safetensors") == 1


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (errors.LocalEntryNotFoundError("offline"), "connection"),
        (errors.RepositoryNotFoundError("404", response=Mock()), "check the name"),
        ("{}", "made for transformers"),
    ],
)
def test_a_failed_download_gets_a_remedy(hub, tmp_path, answer, remedy):
    hub.files = {"config.json": answer}
    with pytest.raises(ModelError, match=remedy):
        locate("someone/model", tmp_path)


@pytest.mark.parametrize(
    ("name", "remedy"), [("Turbo", "'turbo'"), ("large-v4", "large-v"), ("./a/b", "a folder")]
)
def test_an_unknown_name_gets_a_remedy(hub, name, remedy):
    with pytest.raises(ModelError, match=f"unknown model.*{remedy}"):
        locate(name, None)


def test_a_cached_model_and_a_wav_need_no_slow_import(tiny_checkpoint, samples):
    program = f"""
import sys
from whisper_gpu.audio import load_audio
from whisper_gpu.model.checkpoints import open_checkpoint
tokenizer = open_checkpoint("tiny").tokenizer
tokenizer.decode(tokenizer.non_speech_tokens)
load_audio({str(samples[0].path)!r})
print([name for name in ("huggingface_hub.file_download", "tiktoken", "av") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
