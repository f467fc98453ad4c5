"""Keeping and resuming, with a real model on the samples."""

import contextlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest
import soundfile

from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder_with_the_shared_model(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_flags, "load", lambda *_, **__: contextlib.nullcontext(tiny_model))
    os.mkdir("out")


def run(*words):
    assert main(["-o", "out", "--model=tiny", "--beam_size=1", "--language=en", *words]) == 0


def saved(name):
    return json.loads(Path("out", f"{name}.json").read_bytes())


def test_skip_existing_does_the_work_that_was_never_done(samples, capsys):
    for day, sample in (("monday", samples[4]), ("tuesday", samples[1])):
        os.mkdir(day)
        shutil.copy(sample.path, f"{day}/talk.wav")
    speech, rate = soundfile.read(samples[1].path)
    soundfile.write("copied.wav", speech[:rate], rate)
    run("monday/talk.wav", "copied.wav", "-f", "json")
    assert "young man" not in saved("talk")["text"]

    soundfile.write("copied.wav", speech, rate)
    os.utime("copied.wav", (1e9, 1e9))
    run("tuesday/talk.wav", "copied.wav", "-f", "json", "--skip_existing")
    assert "young man" in saved("talk")["text"]
    assert saved("copied")["duration"] == pytest.approx(len(speech) / rate, abs=0.01)

    capsys.readouterr()
    run("copied.wav", "-f", "json", "--skip_existing")
    assert capsys.readouterr().out == ""
    run("copied.wav", "-f", "json", "--skip_existing", "--model=base")
    assert "young man" in capsys.readouterr().out


def test_released_outputs_do_not_count_for_another_recording_with_an_old_date(samples, capsys):
    names = "same.wav", "other.wav"
    for name in names:
        shutil.copy(samples[4].path, name)
    run(*names, "-f", "json")
    shutil.rmtree("out/.whisper-gpu")
    time.sleep(0.02)  # file times are coarse
    shutil.copy(samples[1].path, "other.wav")
    for name in names:
        os.utime(name, (1e9, 1e9))
    run(*names, "-f", "json", "--skip_existing")
    assert "1 of 2 files done, 1 skipped" in capsys.readouterr().err
    assert "young man" in saved("other.whisper-gpu")["text"]
    assert "young man" not in saved("other")["text"]


def test_a_rerun_keeps_notes_corrections_and_modes(samples, capsys):
    shutil.copy(samples[1].path, "talk.wav")
    Path("out/talk.txt").write_text("My notes")
    Path("out/talk.json").write_text('{"uploader": "Another program"}')
    run("talk.wav")
    corrected = Path("out/talk.srt").read_text().replace("young man", "Young Man")
    Path("out/talk.srt").write_text(corrected)
    os.chmod("out/talk.vtt", 0o600)
    capsys.readouterr()

    run("talk.wav")
    assert Path("out/talk.txt").read_text() == "My notes"
    assert saved("talk") == {"uploader": "Another program"}
    assert Path("out/talk.srt").read_text() == corrected
    assert os.stat("out/talk.vtt").st_mode & 0o777 == 0o600
    for ending in ("txt", "srt", "json"):
        assert "young man" in Path(f"out/talk.whisper-gpu.{ending}").read_text()
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("talk.wav: kept out/talk.txt, out/talk.srt, out/talk.json")


def test_a_hyphen_is_stdout(samples, capsys):
    run(str(samples[1].path), "-f", "txt", "-o", "-")
    [line] = capsys.readouterr().out.splitlines()
    assert line.endswith("young man.")
    assert os.listdir() == ["out"]
