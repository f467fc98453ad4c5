"""Downloads, through the hub's own client, from a mock of the hub."""

import json
import shutil
import subprocess
import sys
import threading
import time

import pytest
from huggingface_hub import constants, hf_hub_download, hf_hub_url
from safetensors.torch import save

from tests.model.mock_hub import MockHub
from tests.model.writers import write_pt
from whisper_gpu.errors import ModelError
from whisper_gpu.faster_whisper import WhisperModel, download_model
from whisper_gpu.model.checkpoints import available_models, cached_models, open_checkpoint
from whisper_gpu.model.checkpoints.hub import locate
from whisper_gpu_cli.main import main

CONFIG = b'{"model_type": "whisper"}'
INDEX = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()


@pytest.fixture
def hub(monkeypatch, bare_machine):
    with MockHub() as hub:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        assert hf_hub_url("a/b", "c").startswith(hub.url)  # or these tests would use the real hub
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # the client waits between its attempts
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield hub
        hub.shutdown()


def test_openai_whispers_names_are_all_there():
    import whisper

    assert set(available_models()) >= set(whisper.available_models())


def test_a_distilled_model_has_a_short_name(hub, tmp_path):
    hub.files = {"config.json": CONFIG, "vocab.json": b"{}", "model.safetensors": b"weights"}
    folder = locate("distil-large-v3", tmp_path)
    assert folder.is_relative_to(tmp_path / "models--distil-whisper--distil-large-v3")
    assert folder == locate("distil-whisper/distil-large-v3", tmp_path)


def test_one_copy_of_the_weights_is_downloaded_once(hub, tmp_path):
    needed = {"config.json": CONFIG, "vocab.json": b"{}", "model.safetensors": b"weights"}
    hub.files = {**needed, "tokenizer.json": b"{ }", "pytorch_model.bin": b"the same weights"}
    folder = locate("turbo", tmp_path)
    entry = tmp_path / "models--openai--whisper-large-v3-turbo"
    assert folder.is_relative_to(entry)
    assert locate("openai/whisper-large-v3-turbo", tmp_path) == locate(entry, None) == folder
    assert hub.served == list(needed)
    assert cached_models(tmp_path) == [("large-v3-turbo", entry, len(b"weights"))]


def test_a_hub_id_may_end_like_a_file(hub):
    hub.files = {"model.safetensors": b"Portuguese"}
    assert (locate("someone/whisper.pt", None) / "model.safetensors").is_file()


def test_an_interrupted_download_is_completed_next_time(hub):
    hub.files = {"config.json": CONFIG, "model.safetensors.index.json": INDEX}
    hub.files |= {"1.safetensors": b"first", "2.safetensors": b"second"}
    hub.cut = "2.safetensors"
    with pytest.raises(ModelError, match=r"cannot download someone/model.*try again"):
        locate("someone/model", None)
    with pytest.raises(ModelError, match=r"only partly in .*check the connection"):
        locate("someone/model", None)
    assert cached_models() == []

    hub.cut, hub.is_reachable = None, True
    assert (locate("someone/model", None) / "2.safetensors").read_bytes() == b"second"
    assert hub.served.count("1.safetensors") == 1
    assert [(model.name, model.size) for model in cached_models()] == [("someone/model", 11)]


@pytest.fixture
def cut_off(hub, monkeypatch):
    """The download of a model's weights has broken off half way. Gives their bytes."""
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 100)
    hub.files, hub.cut = {"model.safetensors": bytes(range(200)) * 10}, "model.safetensors"
    with pytest.raises(ModelError, match="try again"):
        locate("base", None)
    hub.cut, hub.is_reachable = None, True
    return hub.files["model.safetensors"]


def test_a_download_resumes_inside_a_file(hub, cut_off):
    assert (locate("base", None) / "model.safetensors").read_bytes() == cut_off
    assert (hub.served, hub.skipped) == (["model.safetensors"], {"model.safetensors": 1000})


def test_a_damaged_part_is_not_built_on(hub, cut_off, tmp_path):
    next(tmp_path.rglob("*.part")).write_bytes(bytes(1000))
    with pytest.raises(ModelError, match=r"wrong hash.*try again"):
        locate("base", None)
    assert (locate("base", None) / "model.safetensors").read_bytes() == cut_off


def test_a_whole_model_is_found_after_the_main_branch_has_moved(hub, tmp_path):
    hub.files = {"config.json": CONFIG, "model.safetensors": b"weights"}
    folder = locate("base", tmp_path)
    hub.commit, hub.files["model.safetensors"] = "a" * 40, b"a fine-tune"
    hf_hub_download("openai/whisper-base", "model.safetensors", revision="own", cache_dir=tmp_path)
    hub.commit = "b" * 40
    hf_hub_download("openai/whisper-base", "config.json", cache_dir=tmp_path)
    hub.is_reachable = False
    assert locate("base", tmp_path) == locate(folder.parents[1], None) == folder
    assert [model.name for model in cached_models(tmp_path)] == ["base"]


def test_the_command_downloads_all_that_is_needed_offline(
    hub, narrow, tmp_path, monkeypatch, capsys
):
    hub.files, asked = {"model.safetensors": save(narrow.state_dict())}, []
    monkeypatch.setattr("whisper_gpu.speakers.load_weights", lambda *places: asked.append(places))
    assert main(["download", "base", "meduim"]) == 2 and not hub.served
    assert main(["download", "base", "--model_dir", str(tmp_path)]) == 0
    assert asked == [(None, str(tmp_path))]

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    capsys.readouterr()
    assert main(["download", "small", "base", "--diarize", "no", "--model_dir", str(tmp_path)]) == 1
    said = capsys.readouterr().err
    assert "whisper-small is not in" in said and "base is ready" in said and len(asked) == 1


def test_a_folder_for_another_machine_gets_the_weights_themselves(
    hub, narrow, bare_machine, tmp_path
):
    hub.files = {"model.safetensors": save(narrow.state_dict())}
    write_pt(narrow, bare_machine / "base.pt")
    flags = "--diarize", "no", "--model_dir", str(tmp_path / "models")
    assert main(["download", "Systran/faster-whisper-base", *flags]) == 0
    (bare_machine / "base.pt").unlink()
    assert [model.name for model in cached_models(tmp_path / "models")] == ["base"]


def test_faster_whispers_programs_load_the_folder_that_they_downloaded_to(
    hub, narrow, bare_machine, tmp_path, monkeypatch
):
    hub.files, folder = {"model.safetensors": save(narrow.state_dict())}, tmp_path / "model"
    write_pt(narrow, bare_machine / "base.pt")
    download_model("base", output_dir=str(folder))
    (folder / "model.bin").write_bytes(b"an earlier conversion")
    monkeypatch.setattr("whisper_gpu.load_model", lambda name, *_, **__: open_checkpoint(name))
    assert WhisperModel(folder).model.config.n_state == 64
    download_model("small", output_dir=str(folder))
    with pytest.raises(ModelError, match="holds 2 models"):
        WhisperModel(folder)


def test_an_offline_machine(hub, monkeypatch):
    hub.is_reachable = False
    with pytest.raises(ModelError, match=r"whisper-base is not in .*check the connection.*copy"):
        open_checkpoint("base")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="unset HF_HUB_OFFLINE"):
        open_checkpoint("base")


@pytest.mark.parametrize(
    ("refusal", "remedy"),
    [
        ((404, "RepoNotFound"), "check the name"),
        ((403, "GatedRepo"), "HF_TOKEN"),
        ((503, "Unavailable"), "cannot be reached or refuses it"),
    ],
)
def test_a_refused_download_gets_a_remedy(hub, refusal, remedy):
    hub.refusal = refusal
    with pytest.raises(ModelError, match=remedy):
        locate("someone/model", None)


def test_a_cache_that_cannot_be_written(hub, tmp_path):
    hub.files = {"config.json": CONFIG}
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match=r"cannot download .*/file/models .*the disk"):
        locate("base", tmp_path / "file" / "models")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.json": b'{"suppress_ids": [1]}', "model.bin": b"1"}, "CTranslate2"),
        ({"config.json": b'{"model_type": "llama"}', "model.safetensors": b"1"}, "a llama model"),
        ({"adapter_config.json": b"{}", "adapter_model.safetensors": b"1"}, "LoRA adapter"),
        ({"ggml-base.bin": b"1"}, "give that file's path"),
    ],
)
def test_another_kind_of_repository_is_refused_before_its_weights_come(hub, files, cause):
    hub.files = files
    with pytest.raises(ModelError, match=f"someone/model.*{cause}"):
        locate("someone/model", None)
    assert all(name.endswith(".json") for name in hub.served)


def test_the_remedy_for_a_damaged_download_works(hub, narrow, tmp_path):
    hub.files = {"model.safetensors": save(narrow.state_dict())}
    (locate("base", tmp_path) / "model.safetensors").write_bytes(
        hub.files["model.safetensors"][:-9]
    )
    entry = tmp_path / "models--openai--whisper-base"
    with pytest.raises(ModelError, match="truncated") as caught:
        open_checkpoint("base", tmp_path)
    assert str(caught.value).endswith(f"delete {entry} and run again")
    shutil.rmtree(entry)
    assert open_checkpoint("base", tmp_path).config.n_state == 64


def test_only_a_vocabulary_is_downloaded_for_a_pt_file(
    hub, narrow, vocabularies, bare_machine, monkeypatch
):
    write_pt(narrow, bare_machine / "base.pt")
    monkeypatch.setitem(sys.modules, "whisper", None)  # as if it were not installed
    hub.files = {"vocab.json": json.dumps(vocabularies[51865]).encode(), "model.safetensors": b"1"}
    for is_reachable in (True, False):
        hub.is_reachable = is_reachable
        assert open_checkpoint("base").tokenizer.decode([2425]) == " Hello"
    assert hub.served == ["vocab.json"]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("Turbo", "'turbo'"),
        ("meduim", "'medium'"),
        ("faster-whisper-large-v3", "'large-v3'"),
        ("distil-whisper-large-v3", "'distil-large-v3'"),
        ("large-v4", "use a folder"),
        ("small.de", "use a folder"),
        ("distil-large-v1", "use a folder"),
        ("./a/b", "a folder"),
        ("ggml-base.bin", "there is no file"),
    ],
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
slow = "huggingface_hub.file_download", "tiktoken", "av", "gguf"
print([name for name in slow if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
