import re

import pytest
import torch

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


def test_says_why_an_old_card_uses_torch(capsys, pretend_gpus):
    pretend_gpus(("Tesla T4", 7, 5))
    rows = report(capsys)
    assert rows["device"] == "cuda:0, Tesla T4, compute capability 7.5"
    assert rows["memory"] == "15.0 GB free of 16.0 GB"
    assert rows["path"].startswith("torch, because this GPU has compute capability 7.5")


def test_says_which_torch_would_run_a_card(capsys, pretend_gpus):
    pretend_gpus(("Tesla P100", 6, 0))
    rows = report(capsys)
    assert re.match(r"cpu, because .* no code for the Tesla P100 .*cu126", rows["device"])
    assert rows["torch built for"].startswith("sm_75")


def test_reports_an_amd_card_that_shares_memory(capsys, pretend_gpus):
    pretend_gpus(("Radeon 8060S", 11, 5), amd="gfx1151", integrated=True)
    rows = report(capsys)
    assert rows["device"] == "cuda:0, Radeon 8060S, gfx1151"
    assert "shared with the system" in rows["memory"]
    assert rows["ROCm"].startswith("7.1")
    assert rows["path"] == "torch, because the Triton kernels need an NVIDIA GPU"


def test_reports_a_mac(capsys, pretend_mac):
    rows = report(capsys)
    assert rows["device"].startswith("mps")
    assert rows["default model"] == "turbo, in float16"


@pytest.mark.parametrize(("word", "cause"), [("--device=gpu", "unknown"), ("a.wav", "no files")])
def test_a_wrong_command_is_refused(word, cause, capsys):
    assert main(["doctor", word]) == 2
    assert cause in capsys.readouterr().err
