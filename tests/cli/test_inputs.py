"""Folders and lists."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.audio.made import save
from tests.cli.stand_in import put, texts
from whisper_gpu.files import find_inputs, is_recording, output_stems
from whisper_gpu_cli.main import main
from whisper_gpu_cli.transcribe import _holds_audio

pytestmark = pytest.mark.usefixtures("stand_in")
TO_OUT = ["-o", "out", "-f", "txt"]


def test_a_folder_is_searched_and_mirrored(capsys):
    put({"in/a.wav": "a", "in/x/a.MP4": "b", "in/x/y.wav/c.opus": "c", "in/cover.jpg": ""})
    put({"in/._a.wav": "bad", "in/.trash/d.wav": "bad", "in/.DS_Store": "", "in/a.srt": ""})
    assert main(["in/", *TO_OUT]) == 0
    assert texts() == {"a.txt": "a", "x/a.txt": "b", "x/y.wav/c.txt": "c"}
    assert capsys.readouterr().err.splitlines() == [
        "in/: passed over 1 not named as audio or video: cover.jpg",
        "3 of 3 files done",
    ]


def test_a_recording_with_an_unknown_ending_is_found_by_its_content():
    put({"in/notes.dat": "not audio"})
    for name in ("call.dat", "memo.wav.bak", "voice.ogx", "picture.jpg", "talk.srt"):
        Path("in", name).write_bytes(save(np.zeros(1600)))
    found = find_inputs(["in"], _holds_audio)
    assert list(found.subfolders) == ["in/call.dat", "in/memo.wav.bak", "in/voice.ogx"]
    assert found.notes == [
        ("in", "passed over 2 not named as audio or video: notes.dat, picture.jpg")
    ]


def test_a_listing_from_elsewhere_is_judged_as_a_folder_is():
    names = ["a.wav", "x/a.MP4", "._a.wav", ".trash/d.wav", "cover.jpg", "wav"]
    assert list(filter(is_recording, names)) == ["a.wav", "x/a.MP4"]


def test_a_hidden_folder_is_searched_when_it_is_named():
    put({".in/a.wav": "a"})
    assert main([".in", *TO_OUT]) == 0
    assert texts() == {"a.txt": "a"}


def test_links_are_followed_but_never_in_a_loop(stand_in):
    put({"in/real/a.wav": "a", "elsewhere/b.wav": "b", "neighbour.wav": "bad"})
    for link, target in {
        "in/alias": "real",
        "in/more": "../elsewhere",
        "in/real/loop": "..",
        "in/up": "..",
        "in/itself": "itself",
        "elsewhere/back": "../in",
    }.items():
        os.symlink(target, link)
    assert main(["in", *TO_OUT]) == 0
    assert texts() == {"real/a.txt": "a", "more/b.txt": "b"}


def test_what_cannot_be_read_in_a_folder_is_named(capsys, monkeypatch):
    put({"in/a.wav": "a", "in/locked/b.wav": "b"})
    os.symlink("gone", "in/link.wav")
    os.mkfifo("in/pipe.wav")
    scandir = os.scandir

    def scandir_unless_locked(path):  # permissions do not bind root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_unless_locked)
    assert main(["in", *TO_OUT]) == 1
    assert texts() == {"a.txt": "a"}
    assert capsys.readouterr().err.splitlines() == [
        "error: in/link.wav: cannot follow this link: No such file or directory",
        "error: in/pipe.wav: it is a pipe or a device, which could wait for ever",
        "error: in/locked: cannot search this folder: Permission denied",
        "3 of 4 files failed",
    ]


def test_a_folder_or_list_with_nothing_in_it_fails(capsys):
    put({"list.txt": "\n"})
    os.mkdir("in")
    assert main(["in", "@list.txt"]) == 1
    folder, listed, _ = capsys.readouterr().err.splitlines()
    assert folder.startswith("error: in: no audio or video")
    assert listed.startswith("error: list.txt: the list is empty")


def test_the_output_folder_may_lie_within_the_input():
    put({"in/a.wav": "a", "in/x/b.wav": "b"})
    for _ in range(2):
        assert main(["in", "-o", "in/out", "-f", "txt"]) == 0
        assert texts("in/out") == {"a.txt": "a", "x/b.txt": "b"}


def test_a_name_need_not_be_utf8(capsys):
    name = os.fsdecode(b"caf\xe9")
    put({f"in/{name}/{name}.wav": "a", f"in/{name}.wav": "bad"})
    assert main(["in", *TO_OUT]) == 1
    assert texts() == {f"{name}/{name}.txt": "a"}
    assert "error: in/caf?.wav: not audio" in capsys.readouterr().err


@pytest.mark.parametrize(
    "saved",
    [
        "é 1.wav\nx\n",
        "\ufeffé 1.wav\r\n\r\n  \r\nx",
        "é 1.wav\rx\r",
        '"é 1.wav" \n\ufeff\tx\n',
    ],
)
def test_a_list_as_people_save_it(saved):
    put({"list.txt": saved, "é 1.wav": "a", "x/y/b.wav": "b"})
    assert main(["@list.txt", *TO_OUT]) == 0
    assert texts() == {"é 1.txt": "a", "y/b.txt": "b"}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("a.wav\né.wav".encode("cp1252"), "not UTF-8 at line 2"),
        ("a.wav".encode("utf-16"), "not UTF-8 at line 1"),
        ("a.wav".encode("utf-16-le"), "as UTF-16 does"),
        (None, "No such file"),
    ],
)
def test_a_list_that_cannot_be_read_stops_the_run(saved, cause, capsys):
    if saved:
        Path("list.txt").write_bytes(saved)
    assert main(["@list.txt"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "list.txt" in line
    assert cause in line


def test_a_recording_may_start_with_an_at_sign():
    put({"@channel.mp3": "a"})
    assert main(["@channel.mp3", *TO_OUT]) == 0
    assert texts() == {"@channel.txt": "a"}


def test_naming_many_inputs_of_one_name_takes_little_more_than_their_names():
    inputs = [f"/archive/{number}/audio.wav" for number in range(5000)]
    tracemalloc.start()
    stems = output_stems(inputs, "out", ["txt"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(stems.values()) == [f"{number}_audio.wav" for number in range(5000)]
    assert peak < 1500 * len(inputs)
