"""`whisper-gpu listen`, on a pipe and on a pretended microphone."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import soxr
import srt

from tests.cli.stand_in import texts
from tests.transcription.material import SAMPLES, clip, join, silence
from whisper_gpu import LiveUpdate, Segment, Word
from whisper_gpu.files import Inputs, Recipe
from whisper_gpu.formats import FORMATS
from whisper_gpu_cli import listen, model_flags
from whisper_gpu_cli.console import Console
from whisper_gpu_cli.live_text import LiveText
from whisper_gpu_cli.main import main
from whisper_gpu_cli.outputs import Outputs

FLAGS = ["--language", "en", "--output_name", "out"]


def pcm(samples, rate=16000):
    return (soxr.resample(samples, 16000, rate) * 32768).astype("<i2").tobytes()


@pytest.fixture(autouse=True)
def in_a_folder_with_the_shared_model(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_flags, "load", lambda *_: contextlib.nullcontext(tiny_model))
    with open(os.devnull) as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        yield


@pytest.fixture
def sounddevice(monkeypatch):
    """One 48 kHz microphone, which hears a sentence and is then unplugged."""

    class Stream:
        active = False

        def __init__(self, *, samplerate, callback, finished_callback, **settings):
            assert settings == {"device": None, "channels": 1, "dtype": "int16"}
            self.start = lambda: (
                callback(pcm(clip(2), samplerate), 0, None, SimpleNamespace(input_overflow=True)),
                finished_callback(),
            )
            self.stop = self.close = lambda: None

    def query_devices(device=None, kind=None):
        if device is not None:
            raise ValueError(f"No input device matching {device!r}")
        return library.devices[0] if kind else library.devices

    library = SimpleNamespace(
        devices=[{"name": "Desk", "max_input_channels": 1, "default_samplerate": 48000.0}],
        query_devices=query_devices,
        check_input_settings=lambda **settings: None,
        RawInputStream=Stream,
        PortAudioError=type("PortAudioError", (Exception,), {}),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return library


@pytest.mark.parametrize("signals", ["SIGINT", "SIGHUP SIGHUP", "SIGKILL"])
def test_a_signal_ends_an_open_pipe_and_the_files_hold_the_text(signals):
    command = [sys.executable, "-m", "whisper_gpu_cli", "listen", "--model", "tiny", *FLAGS]
    with subprocess.Popen(
        [*command, "--sample_rate", "8000", "--beam_size", "1"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=heed_signals,
    ) as process:
        process.stdin.write(pcm(join(2, silence(2)), 8000))
        process.stdin.flush()
        line = process.stdout.readline().decode()
        while not (Path("out.json").exists() and "young man" in Path("out.json").read_text()):
            assert process.poll() is None
            time.sleep(0.05)
        if signals == "SIGHUP SIGHUP":  # more speech, so that both come before the end
            process.stdin.write(pcm(clip(2), 8000))
            process.stdin.flush()
        for name in signals.split():
            process.send_signal(getattr(signal, name))
            time.sleep(0.05)
        process.wait()
        said = process.stderr.read().splitlines()
    assert line.startswith("[00:00.")
    assert "young man" in line
    assert "young man" in next(srt.parse(Path("out.srt").read_text())).content
    assert {path.suffix for path in Path().glob("out.*")} == {f".{name}" for name in FORMATS}
    is_cut_short = bool(json.loads(Path("out.json").read_bytes())["warnings"])
    assert is_cut_short == (signals == "SIGKILL") == (said[-1] != b"wrote out.*")
    assert signals != "SIGINT" or process.returncode == 0


def heed_signals():
    for each in (signal.SIGINT, signal.SIGHUP):  # a background job may ignore them
        signal.signal(each, signal.SIG_DFL)


def test_a_users_file_is_kept_and_stdout_can_take_the_text(sounddevice, capsys):
    Path("out.txt").write_text("notes")
    assert main(["listen", *FLAGS, "-f", "txt"]) == 0
    assert capsys.readouterr().err.count("kept out.txt") == 1
    written = texts(".")
    assert main(["listen", *FLAGS, "-o", "-"]) == 0
    assert written == {"out.txt": "notes", "out.whisper-gpu.txt": capsys.readouterr().out.strip()}
    assert texts(".") == written


def test_the_microphone_is_heard_at_its_own_rate_and_its_troubles_are_told(sounddevice, capsys):
    assert main(["listen", *FLAGS]) == 0
    out, error = capsys.readouterr()
    saved = json.loads(Path("out.json").read_bytes())
    assert "young man" in out
    assert "young man" in saved["text"]
    assert saved["duration"] == pytest.approx(3, abs=0.05)
    assert len(saved["warnings"]) == 2
    for told in ("listening to Desk", "some sound is missing", "was it unplugged?"):
        assert told in error


def test_a_file_with_a_header_is_refused(monkeypatch, capsys):
    with open(SAMPLES / "austen-2.wav") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["listen", "-", *FLAGS]) == 2
    assert "give raw 16-bit PCM" in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_a_source_that_gives_nothing_fails_and_replaces_no_file(capsys):
    Path("out.txt").write_text("earlier")
    assert main(["listen", "-", *FLAGS]) == 2
    assert "no audio came from standard input" in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_what_is_missing_is_named(sounddevice, monkeypatch, tmp_path, capsys):
    def error(*flags):
        assert main(["listen", *flags]) == 2
        [line] = capsys.readouterr().err.splitlines()
        return line

    assert "No input device matching 'USB'" in error("--microphone", "USB")
    assert "two sources" in error("-", "--microphone", "1")
    assert "clip_timestamps" in error("--clip_timestamps", "1,2")
    sounddevice.devices[0]["max_input_channels"] = 0
    assert "there is no microphone" in error()
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "pip install 'whisper-gpu[live]'" in error()
    monkeypatch.delitem(sys.modules, "sounddevice")
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    assert "libportaudio2" in error()


def test_final_words_are_shown_and_saved_before_their_segment_ends(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "14")
    update = LiveUpdate(
        final=[Word(text, 0, 1, 1) for text in (" Yes.", " Then", " we", " left")],
        provisional=[Word(" 東京\033", 1, 2, 1)],
        segments=[Segment(start=0, end=1, text=" Yes.")],
        time=2,
        language="en",
    )
    files = Outputs(listen.build_parser().read(["-ftxt"]), Console(), Inputs.as_given(["-"]))
    text = LiveText(files, Recipe("tiny", "", ""), "tiny", Console())
    text.show(update)
    text.save_if_due()
    out, error = capsys.readouterr()
    assert out == "[00:00.000 --> 00:01.000] Yes.\n"
    assert error == "\r\033[K we left\033[2m 東京\033[0m"
    assert texts(".") == {"stdin.txt": "Yes.\nThen we left"}
