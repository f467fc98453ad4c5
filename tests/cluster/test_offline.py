"""A real Ray and a real S3 server, each in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import offline
from benchmarks.cluster import make_archive, read_results
from whisper_gpu import Transcript
from whisper_gpu_cli.main import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def inside(tmp_path, monkeypatch, tiny_checkpoint):  # which puts the model in the cache
    if reason := offline.why_not():
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_worker_niceness", "0")  # at Ray's 15, other tests starve its workers

    def run(*words):
        command = offline.offline([sys.executable, "-m", "tests.cluster.inside", *map(str, words)])
        paths = os.pathsep.join(str(ROOT / folder) for folder in ("", "cli", "kernels"))
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True, timeout=550)
        return json.loads(Path("report.json").read_text())

    return run


def test_two_workers_match_the_plain_command_though_one_is_killed(inside, samples):
    if os.cpu_count() < 2:
        pytest.skip("two workers need two cores")
    make_archive(Path("in"), [sample.path for sample in samples], 8)
    flags = ["in", "--model=tiny", "--device=cpu", "--language=en", "--batch_size=1"]
    assert main([*flags, "-f", "json", "-o", "plain"]) == 1
    own = "-f", "parquet", "-o", "out", "--address", "local", "--workers", 2, "--threads", 1
    assert inside("command_with_a_worker_killed", *flags, *own) == {
        "head's home is its own": True,
        "head's home": ["ray_bootstrap_config.yaml"],
        "searches for its address": "0",
        "status": 1,
        "home is left": False,
    }
    expected = [*read_results(Path("plain")), ("0001", None)]
    assert len(expected) == 8
    assert sorted(read_results(Path("out"))) == sorted(expected)


def test_a_users_pipeline_and_a_file_that_kills_its_worker(inside, samples):
    report = inside("pipeline_then_poison", samples[1].path)

    good, bad = report["pipeline"]
    assert (good["id"], good["error"], bad["id"], bad["text"]) == (0, None, 1, None)
    assert Transcript.from_dict(good).segments[-1].words[-1].word == " man."
    assert "not audio or video" in bad["error"]

    *others, poison = report["poison"]
    assert poison["path"] == "poison" and "its worker was lost" in poison["error"]
    home = report["home"]  # workers get the caller's back
    assert sorted((row["path"], row["text"]) for row in others) == [(p, home) for p in "abc"]


@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's weed on PATH")
def test_s3(inside):
    report = inside("s3")
    assert report["statuses"] == [0, 1] * 3
    assert report["heard"] == ["one", "one", "three", "three"]  # nothing in the second runs
    assert report["files"] == {
        "bucket/files/x y/50% é.txt": "corrected",
        "bucket/files/x y/50% é.whisper-gpu.txt": "three\n",
    }
    (gone, cause), found = report["rows"]
    assert gone == "s3://bucket/gone.wav" and "no such file" in cause
    assert found == ["s3://bucket/in/x y/50% é.wav", "three"]
