"""The command on real speech."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import srt
import webvtt

from tests.cli.stand_in import texts
from whisper_gpu_cli.main import main

QUICK = ["--model", "tiny", "--beam_size", "1"]


@pytest.fixture(autouse=True)
def in_a_folder_with_a_recording(tmp_path, monkeypatch, samples):
    monkeypatch.chdir(tmp_path)
    shutil.copy(samples[1].path, "a.wav")


def saved(name):
    return json.loads(Path(name).read_bytes())


def test_writes_five_files_and_says_what_it_did(capsys, device):
    assert main(["a.wav", *QUICK]) == 0
    out, error = capsys.readouterr()
    words = saved("a.json")["text"].split()
    assert out.startswith("[00:00.")
    assert "young man" in out
    assert f"model tiny on {device.type}" in error
    assert "a.wav: detected English" in error
    assert Path("a.txt").read_text().split() == words
    assert [w for cue in srt.parse(Path("a.srt").read_text()) for w in cue.content.split()] == words
    assert [w for cue in webvtt.read("a.vtt") for w in cue.text.split()] == words
    assert Path("a.tsv").read_text().startswith("start\tend\ttext\n")


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_the_json_does_not_depend_on_the_formats(mode):
    command = ["transcribe", "a.wav", *QUICK, "--language", "en", "--mode", mode]
    assert main([*command, "-f", "json", "-o", "alone"]) == 0
    assert main([*command, "-f", "srt,json", "-o", "both"]) == 0
    assert saved("alone/a.json") == saved("both/a.json")
    assert list(texts("alone")) == ["a.json"]


def test_convert_repeats_the_subtitles_of_a_run_with_word_times(capsys):
    assert main(["--word_timestamps", "a.wav", *QUICK, "--verbose", "False"]) == 0
    assert main(["convert", "a.json", "-o", "again"]) == 0
    assert Path("again/a.srt").read_text() == Path("a.srt").read_text()
    out, error = capsys.readouterr()
    assert out == ""
    assert "estimated" not in error


def test_bad_files_get_a_line_each_and_the_others_go_on(capsys):
    Path("text.mp3").write_text("not audio")
    soundfile.write("a.flac", np.zeros(16000), 16000)
    assert main(["gone.wav", "text.mp3", "a.wav", "a.flac", *QUICK, "-f", "txt"]) == 1
    assert "young man" in Path("a.wav.txt").read_text()
    assert Path("a.flac.txt").read_text() == ""
    lines = capsys.readouterr().err.splitlines()
    gone, text = (line for line in lines if line.startswith("error: "))
    assert (gone.count("gone.wav"), text.count("text.mp3")) == (1, 1)
    assert "a.flac: no speech found" in lines
    assert lines[-1] == "2 of 4 files failed"


@pytest.mark.parametrize(
    "flags",
    [["--model", "tiney"], ["--device", "cuda:99"], ["--max_memory", "4"], ["--language", "yue"]],
)
def test_a_run_that_cannot_start_exits_with_2(flags, capsys):
    assert main(["a.wav", *QUICK, *flags]) == 2
    error = capsys.readouterr().err
    assert error.count("error: ") == 1
    assert "--debug" not in error


def test_a_folder_of_odd_recordings_and_standard_input(capsys, monkeypatch):
    speech = Path("a.wav").read_bytes()
    Path("in").mkdir()
    Path("in/2024.05.01").write_bytes(speech)
    Path("in/README").write_text("not audio")
    Path("in/cut.wav").write_bytes(speech[:-20_000])
    with open("a.wav") as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert main(["in", "-", *QUICK, "-f", "txt", "-o", "out", "--strict"]) == 1
    written = texts()
    assert written.keys() == {"2024.05.txt", "stdin.txt"}
    assert all("young man" in text for text in written.values())
    out, error = capsys.readouterr()
    assert "==> <stdin> <==" in out
    assert "passed over 1 not named as audio or video: README" in error
    assert "error: in/cut.wav: " in error


def test_channels_and_tracks(capsys):
    speech, rate = soundfile.read("a.wav")
    soundfile.write("call.wav", np.stack([0 * speech, speech], 1), rate)
    assert main(["call.wav", *QUICK, "--split_channels", "--audio_track", "0"]) == 0
    assert {segment["channel"] for segment in saved("call.json")["segments"]} == {1}
    assert main(["call.wav", *QUICK, "--audio_track", "1"]) == 1
    assert "track" in capsys.readouterr().err.splitlines()[-1]


def test_compute_type_reaches_the_model(capsys):
    assert main(["a.wav", *QUICK, "--device", "cpu", "--compute_type", "float16"]) == 2
    assert "float16 needs a GPU" in capsys.readouterr().err
