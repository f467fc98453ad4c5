"""What a run replaces, and what it keeps. test_real_speech.py has the main cases on speech."""

import json
import os
import threading
from pathlib import Path

import pytest

from tests.cli.stand_in import put, texts
from tests.cluster import without_ray
from whisper_gpu import formats
from whisper_gpu.files import DISK, Folder
from whisper_gpu_cli.main import main

pytestmark = pytest.mark.usefixtures("stand_in")
RUN = ["a.wav", "-o", "out", "-f", "txt"]


def mode(path):
    return os.stat(path).st_mode & 0o777


def test_a_spare_file_is_replaced_kept_and_given_up_like_any_other():
    put({"a.wav": "one", "out/a.txt": "notes"})
    assert main(RUN) == 0
    put({"a.wav": "two"})
    assert main(RUN) == 0
    assert texts() == {"a.txt": "notes", "a.whisper-gpu.txt": "two"}
    put({"out/a.whisper-gpu.txt": "2"})
    assert main(RUN) == 0
    assert texts() == {"a.txt": "notes", "a.whisper-gpu.txt": "2", "a.whisper-gpu-2.txt": "two"}
    os.remove("out/a.txt")
    assert main(RUN) == 0
    assert texts() == {"a.txt": "two", "a.whisper-gpu.txt": "2"}


def test_a_spare_file_may_be_given_the_usual_name(stand_in):
    put({"a.wav": "one", "out/a.txt": "notes"})
    assert main(RUN) == 0
    os.replace("out/a.whisper-gpu.txt", "out/a.txt")
    assert main([*RUN, "--skip_existing"]) == 0
    assert len(stand_in.heard) == 1
    put({"a.wav": "two"})
    assert main(RUN) == 0
    assert texts() == {"a.txt": "two"}


def test_a_spare_file_is_as_private_as_the_one_beside_it():
    put({"a.wav": "one", "out/a.txt": "secret"})
    os.chmod("out/a.txt", 0o600)
    assert main(RUN) == 0
    assert mode("out/a.whisper-gpu.txt") == 0o600
    assert main([*RUN, "--overwrite"]) == 0
    assert (texts(), mode("out/a.txt")) == ({"a.txt": "one"}, 0o600)


def test_a_spare_name_fits_the_disk():
    name = "語" * 83
    put({f"{name}.wav": "one", f"out/{name}.txt": "notes"})
    assert main([f"{name}.wav", *RUN[1:]]) == 0
    assert sorted(texts().values()) == ["notes", "one"]


@pytest.mark.parametrize(
    "make",
    [os.mkdir, os.mkfifo, lambda path: os.symlink("../nowhere", path)],
    ids=["folder", "pipe", "broken link"],
)
def test_what_is_no_plain_file_is_left_alone(make):
    put({"a.wav": "one"})
    os.mkdir("out")
    make("out/a.txt")
    before = os.lstat("out/a.txt")
    assert main(RUN) == 0
    assert texts(".") == {"a.wav": "one", "out/a.whisper-gpu.txt": "one"}
    assert os.lstat("out/a.txt") == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_overwrite_replaces_no_input(link):
    put({"a.wav": "one", "out/b.txt": "two", "out/c.txt": "a.wav\nout/b.txt\nc.wav", "c.wav": "3"})
    link(os.path.abspath("c.wav"), "out/a.txt")
    before = texts(".")
    assert main(["@out/c.txt", *RUN[1:], "--overwrite"]) == 0
    new = {"out/a.txt": "one", "out/b.txt.txt": "two", "out/c.wav.txt": "3"}
    assert texts(".") == before | new


@pytest.mark.parametrize("command", [[], ["cluster"]])
@pytest.mark.parametrize("flag", ["--hotwords", "--replace"])
def test_overwrite_replaces_no_file_that_a_flag_names(command, flag, monkeypatch):
    without_ray.install(monkeypatch)
    put({"a.wav": "one", "out/a.txt": "two => zwei"})
    assert main([*command, *RUN, flag, "out/a.txt", "--overwrite"]) == 0
    assert texts() == {"a.txt": "two => zwei", "a.wav.txt": "one"}


WRONG_TYPES = {"origin": None, "files": {"txt": ["x", 1, 2]}, "is_finished": True}


@pytest.mark.parametrize(
    "record",
    [
        "",
        "[]",
        '{"version": 2, "entries": []}',
        '{"version": 1, "entries": [1]}',
        json.dumps({"version": 1, "entries": [WRONG_TYPES]}),
    ],
)
def test_a_record_that_cannot_be_read_vouches_for_nothing(record):
    put({"a.wav": "one"})
    assert main(RUN) == 0
    put({"a.wav": "two", "out/.whisper-gpu/a.rec": record})
    assert main([*RUN, "--skip_existing"]) == 0
    assert texts() == {"a.txt": "one", "a.whisper-gpu.txt": "two"}


def test_a_run_says_what_came_from_a_different_recording(capsys):
    put({"a.wav": "one"})
    assert main([*RUN, "-f", "txt,srt"]) == 0
    put({"a.wav": "two"})
    assert main(RUN) == 0
    assert capsys.readouterr().err.splitlines() == [
        "a.wav: the earlier out/a.* came from a different recording",
        "a.wav: still from a different recording, and not named by -f: out/a.srt",
    ]


def test_one_recording_under_two_names_is_no_loss(capsys, stand_in):
    put({"in/a.wav": "one"})
    os.symlink("a.wav", "in/b.wav")
    command = ["in", "in/a.wav", "./in/../in/a.wav", *RUN[1:]]
    assert main(command) == main(command) == main([*command, "--skip_existing"]) == 0
    assert texts() == {"a.txt": "one", "b.txt": "one"}
    assert len(stand_in.heard) == 4
    assert "kept" not in capsys.readouterr().err


def test_writers_at_once_take_none_of_each_others_files_for_a_users():
    folder, remarks = Folder(DISK, "out"), []

    def write(writer):
        for turn in range(30):
            text = f"{writer} {turn}"
            remarks.extend(folder.write("a", dict.fromkeys(["txt", "srt"], text.encode()), None))

    threads = [threading.Thread(target=write, args=(writer,)) for writer in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert remarks == []
    assert texts() == {"a.txt": texts()["a.srt"], "a.srt": texts()["a.txt"]}


def test_convert_keeps_corrected_subtitles_and_replaces_its_own(capsys):
    put({"a.wav": "one"})
    convert = ["convert", "a.json", "-f", "txt"]
    assert main(["a.wav", "-f", "txt,json"]) == 0
    Path("a.json").write_text(Path("a.json").read_text().replace("one", "won"))
    assert main(convert) == 0
    assert texts(".")["a.txt"] == "won"
    put({"a.txt": "corrected"})
    assert main(convert) == 0
    assert (texts(".")["a.txt"], texts(".")["a.whisper-gpu.txt"]) == ("corrected", "won")
    assert "kept a.txt" in capsys.readouterr().err
    assert main([*convert, "--overwrite"]) == 0
    assert texts(".").keys() == {"a.wav", "a.json", "a.txt"}


@pytest.mark.parametrize("command", [["a.wav", "b.wav"], ["convert", "a.json", "b.json"]])
def test_a_transcript_that_cannot_be_laid_out_ends_only_its_own_work(command, monkeypatch, capsys):
    put({"a.wav": "one", "b.wav": "two"})
    assert main(["a.wav", "b.wav", "-f", "json"]) == 0
    render = formats.render

    def fail_on_one(transcript, *how):
        return 1 / 0 if transcript.text == "one" else render(transcript, *how)

    monkeypatch.setattr(formats, "render", fail_on_one)
    assert main([*command, *RUN[1:]]) == 1
    assert texts() == {"b.txt": "two"}
    assert "error: a." in capsys.readouterr().err


def test_stdout_takes_one_format_and_no_folder_is_made(capsys):
    put({"a.wav": "one", "b.wav": "två"})
    assert main(["a.wav", "b.wav", "-o", "-"]) == 0
    assert capsys.readouterr().out == "one\ntvå\n"
    assert main(["-f", "srt", "a.wav", "-o", "-"]) == 0
    assert capsys.readouterr().out == "1\n00:00:00,000 --> 00:00:01,000\none\n\n"
    assert main(["a.wav", "-o-", "-f", "json"]) == 0
    Path("a.json").write_text(capsys.readouterr().out)
    assert main(["convert", "a.json", "-o", "-"]) == 0
    assert "--> 00:00:01,000\none" in capsys.readouterr().out
    assert sorted(os.listdir()) == ["a.json", "a.wav", "b.wav"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.wav -f all", "one format"),
        ("a.wav b.wav -f srt", "only one srt"),
        ("a.wav --skip_existing", "give -o a folder"),
        ("a.wav --beside_input", "only one"),
        ("cluster a.wav", "give -o a folder"),
    ],
)
def test_what_stdout_cannot_take_is_refused(words, cause, capsys):
    put({"a.wav": "one", "b.wav": "two"})
    assert main([*words.split(), "-o", "-"]) == 2
    assert cause in capsys.readouterr().err
    assert sorted(os.listdir()) == ["a.wav", "b.wav"]
