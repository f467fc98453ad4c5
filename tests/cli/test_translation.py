"""The commands with a model that cannot translate."""

import json
from pathlib import Path

import pytest

from whisper_gpu_cli.main import main

REFUSAL = "not trained to translate: use large-v3"


@pytest.fixture
def clip(tmp_path, monkeypatch, samples):
    monkeypatch.chdir(tmp_path)
    return str(samples[1].path)


@pytest.mark.parametrize("command", ["transcribe", "listen", "cluster"])
def test_turbo_is_refused_before_anything_is_loaded(command, clip, capsys, monkeypatch):
    monkeypatch.setattr("whisper_gpu.api.loading.open_checkpoint", None)
    inputs = [] if command == "listen" else [clip, "-o", "out"]
    assert main([command, *inputs, "--model", "turbo", "--task", "translate"]) == 2
    assert REFUSAL in capsys.readouterr().err


def test_a_folder_is_refused_by_its_shape(clip, distilled, capsys):
    assert main([clip, "--model", str(distilled), "--task", "translate"]) == 2
    assert REFUSAL in capsys.readouterr().err
    assert not list(Path().glob("austen*"))


def test_with_none_named_one_that_can_is_chosen(clip, distilled_by_default):
    assert main([clip, "--task", "translate", "--beam_size", "1", "-f", "json"]) == 0
    assert json.loads(Path("austen-2.json").read_bytes())["model"] == "tiny"
