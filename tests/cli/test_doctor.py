import re
from types import SimpleNamespace

import pytest
import torch

from whisper_gpu.api import hardware
from whisper_gpu_cli.main import main


def report(capsys, *flags):
    assert main(["doctor", *flags]) == 0
    return dict(re.findall(r"^(\S.*?)  +(.*)", capsys.readouterr().out, re.MULTILINE))


def test_shows_what_a_run_would_use(capsys, tiny_checkpoint, device):
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert re.search(r" tiny, \d+ MB, in /", out)
    assert re.search(f"^device +{device.type}", out, re.MULTILINE)
    assert ("torch, because" in out) == (device.type == "cpu")


def test_takes_a_device_and_a_folder(capsys, tmp_path):
    rows = report(capsys, "--device", "cpu", "--model_dir", str(tmp_path))
    assert rows["device"] == "cpu, as asked"
    assert rows["cached models"].startswith("none")
    assert torch.__version__.startswith(rows["torch"])


def test_says_why_an_old_card_uses_torch(capsys, monkeypatch):
    card = SimpleNamespace(name="Tesla T4", major=7, minor=5)
    monkeypatch.setattr(hardware, "choose_device", lambda name: torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (15e9, 16e9))
    rows = report(capsys)
    assert rows["device"] == "cuda:0, Tesla T4, compute capability 7.5"
    assert rows["path"].startswith("torch, because this GPU has compute capability 7.5")


@pytest.mark.parametrize(("word", "cause"), [("--device=gpu", "unknown"), ("a.wav", "no files")])
def test_a_wrong_command_is_refused(word, cause, capsys):
    assert main(["doctor", word]) == 2
    assert cause in capsys.readouterr().err
