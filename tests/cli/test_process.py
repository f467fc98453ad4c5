"""Signals, streams and locales, which take a process of their own."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.cli import stand_in as program
from tests.cli.stand_in import put, texts

pytestmark = pytest.mark.usefixtures("stand_in")
COMMAND = [sys.executable, program.__file__, "-o", "out", "-f", "txt"]


def run(*words, **how):
    how = {"stdout": PIPE, "stderr": PIPE, "timeout": 60} | how
    return subprocess.run([*COMMAND, *words], **how)


def test_ctrl_c_does_not_wait_for_the_model():
    put({"in/a.wav": "a", "in/b.wav": "get stuck"})
    with subprocess.Popen([*COMMAND, "in", "--verbose=False"], stdout=PIPE, stderr=PIPE) as process:
        try:
            assert process.stdout.readline() == b"stuck\n"
            process.send_signal(signal.SIGINT)
            _, error = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert error == b"interrupted; the files already written are complete\n"
    assert texts() == {"a.txt": "a"}


def test_ctrl_c_ends_a_run_whose_main_thread_does_not_wake():
    put({"a.wav": "sleep through a signal"})
    done = run("a.wav", "--verbose=False")
    assert done.returncode == 130
    assert done.stderr == b"interrupted; the files already written are complete\n"


def test_a_kill_while_writing_leaves_nothing_after_the_next_run():
    put({"in/a.wav": "a", "in/x/b.wav": "die while writing"})
    assert run("in").returncode == -signal.SIGKILL
    assert len(list(Path("out/x").rglob("*.part"))) == 1
    put({"in/x/b.wav": "b"})
    assert run("in", "--skip_existing").returncode == 0
    assert texts() == {"a.txt": "a", "x/b.txt": "b"}
    assert not list(Path("out").rglob("*.part"))


def test_a_write_that_fails_halfway_leaves_the_older_file():
    put({"a.wav": "older"})
    assert run("a.wav").returncode == 0
    put({"a.wav": "word " * 1000})
    done = run("a.wav", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert done.returncode == 1
    assert done.stderr == b"error: a.wav: cannot write out/a.txt: File too large\n"
    assert texts() == {"a.txt": "older"}


@pytest.mark.parametrize("streams", [["stdout"], ["stdout", "stderr"]])
def test_a_closed_pipe_costs_no_file(streams):
    put({"in/a.wav": "damaged", "in/b.wav": "b"})
    reading, writing = os.pipe()
    os.close(reading)
    done = run("in", **dict.fromkeys(streams, writing))
    os.close(writing)
    assert done.returncode == 0
    assert b"Broken" not in (done.stderr or b"")
    assert texts() == {"a.txt": "damaged", "b.txt": "b"}


def test_closed_streams_cost_no_file():
    put({"in/a.wav": "damaged"})
    assert run("in", preexec_fn=lambda: os.closerange(0, 3)).returncode == 0
    assert texts() == {"a.txt": "damaged"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_text_lost_to_a_full_disk_is_an_error():
    put({"a.wav": "a"})
    with open("/dev/full", "wb") as full:
        done = run("a.wav", stdout=full)
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write to standard output: No space left on device\n"
    assert texts() == {"a.txt": "a"}


def test_an_ascii_locale_changes_only_what_is_printed():
    put({"list.txt": "会議.wav\né.wav", "会議.wav": "こんにちは", "é.wav": "bad"})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    done = run("@list.txt", env=os.environ | locale)
    assert done.returncode == 1
    assert done.stdout.endswith(b"] ?????\n")
    assert done.stderr.endswith(b".wav: not audio\n1 of 2 files failed\n")
    assert texts() == {"会議.txt": "こんにちは"}


def test_standard_input_is_never_skipped():
    for text in ("first", "second"):
        assert run("-", "--skip_existing", input=text.encode()).returncode == 0
        assert texts() == {"stdin.txt": text}


def test_a_terminal_is_not_waited_on():
    keyboard, terminal = os.openpty()
    done = run("-", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 1
    assert done.stderr.startswith(b"error: <stdin>: it is a terminal")
