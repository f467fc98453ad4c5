import gc
import json
import math
import sys
import time
from functools import partial
from xml.etree import ElementTree

import pytest
import torch

from benchmarks import chart, real_work, report
from benchmarks.__main__ import main
from benchmarks.peers.graphed_torch import Batch, Network
from benchmarks.settings import Settings
from benchmarks.shapes import SHAPES, random_checkpoint
from benchmarks.workers import Job, run_jobs
from whisper_gpu.audio import N_FRAMES, N_SAMPLES, log_mel_spectrogram
from whisper_gpu.model.checkpoints import tensor_shapes

CASE = {"section": "fixed", "shape": "turbo", "windows": 1, "beam": 1}
ROWS = [
    CASE | {"system": "whisper-gpu", "ms": 20.0, "logits_error": 1e-3},
    CASE | {"system": "graphed-torch", "ms": 50.0},
    CASE | {"system": "faster-whisper", "ms": 150.0},
    CASE | {"system": "transformers", "ms": 1.0, "error": "it made 3 tokens, not 100"},
    CASE | {"system": "openai-whisper", "ms": 600.0},
]


def test_the_table_compares_with_the_best_peer_that_did_the_work():
    times, failures = report.render(ROWS).split("### Failures")
    cells = [cell.strip() for cell in times.strip().splitlines()[-1].split("|")[1:-1]]
    assert cells[:5] == ["turbo, 1 window, greedy", "20.0", "50.0", "150.0", "600.0"]
    assert cells[5:7] == ["7.50x", "2.50x"]
    assert "it made 3 tokens" in failures


def test_the_charts_bars_are_to_scale():
    svg = ElementTree.fromstring(chart.render(ROWS, "A <GPU> & more"))
    widths = [int(bar.get("width")) for bar in svg.findall("{*}rect")[1:]]
    assert widths == pytest.approx([widths[-1] * ms / 600 for ms in (20, 50, 150, 600)], abs=1)


def test_the_real_work_leads_the_chart():
    hour = {"section": "real-work", "work": "hour.mp3, from its path"}
    rows = [
        *ROWS,
        hour | {"system": "whisper-gpu", "seconds": 2.0},
        hour | {"system": "faster-whisper", "seconds": 19.0},
    ]
    texts = [each.text for each in ElementTree.fromstring(chart.render(rows, "")).iter()]
    assert texts[4:9] == [hour["work"], "whisper-gpu", None, "2.0 s", "faster-whisper"]
    assert "9.50x" in report.render(rows)


def test_the_real_work_counts_the_words_of_every_clip(
    samples, tiny_model, tmp_path, monkeypatch, device
):
    (tmp_path / "a.wav").write_bytes(samples[1].path.read_bytes())
    monkeypatch.setattr(real_work, "N_CLIPS", 2)
    monkeypatch.setattr(real_work, "_REPEATS", 1)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    unused = {"shapes": [], "tokens": 0, "speech": [], "beam": 0, "scratch": tmp_path}
    settings = Settings(
        model="tiny", device=device, compute_type="float32", clips=tmp_path, **unused
    )
    [row] = real_work.prepare_ours(settings)
    words = tiny_model.transcribe(samples[1].path).text.split()
    assert (row["work"], row["words"]) == ("2 clips, from memory", 2 * len(words))


def test_a_failed_job_becomes_a_row_and_the_others_go_on():
    jobs = [
        Job("fixed", "raises", partial(int, "x")),
        Job("fixed", "dies", partial(map, sys.exit, [3])),
        Job("fixed", "works", partial(iter, [{"ms": 1.0}])),
    ]
    rows = {row["system"]: row for row in run_jobs(jobs, timeout=120, deadline=math.inf)}
    assert rows["raises"]["error"].startswith("ValueError")
    assert rows["dies"]["error"].endswith("status 3")
    assert rows["works"] == {"section": "fixed", "system": "works", "ms": 1.0}


def test_a_job_that_hangs_is_stopped():
    (row,) = run_jobs([Job("fixed", "hangs", partial(time.sleep, 600))], 0.1, math.inf)
    assert row["error"] == "it ran out of time"


def test_random_weights_depend_only_on_their_name(tiny_checkpoint, device):
    checkpoint = random_checkpoint("tiny", tiny_checkpoint.tokenizer, device)
    assert tensor_shapes(SHAPES["tiny"]) == tensor_shapes(tiny_checkpoint.config)
    first, other, again = (checkpoint.read(f"decoder.layers.{i}.fc1.weight") for i in (0, 1, 0))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_graphed_baseline_really_transcribes(tiny_checkpoint, samples, device):
    mel = log_mel_spectrogram(samples[1].path, padding=N_SAMPLES, device=device)[None, :, :N_FRAMES]
    batch = Batch(Network(tiny_checkpoint, device, torch.float32), windows=1, n_tokens=16)
    (tokens,) = batch.generate(mel, tiny_checkpoint.tokenizer.sot).tolist()
    assert "young man" in tiny_checkpoint.tokenizer.decode(tokens)


def test_a_run_writes_json_that_reports_the_same_again(samples, tmp_path, capsys):
    sample, results = samples[1], tmp_path / "results.json"
    (tmp_path / "a.wav").write_bytes(sample.path.read_bytes())
    (tmp_path / "refs.tsv").write_text(f"file\tlanguage\ttext\na.wav\ten\t{sample.text}\n")
    flags = ["--sections", "speech", "--peers", "--speech", str(tmp_path), "--json", str(results)]
    assert main(flags) == 0
    printed = capsys.readouterr().out
    rows = json.loads(results.read_text())["rows"]
    assert [row["word_timestamps"] for row in rows] == [False, True]
    assert all(row["wer"] < 50 for row in rows)
    assert main(["--load", str(results)]) == 0
    assert capsys.readouterr().out == printed
