"""Names, failures and resuming."""

import errno
import os
from pathlib import Path

import pytest

from tests.cli.stand_in import put, texts
from whisper_gpu.files import DISK
from whisper_gpu_cli.main import main

pytestmark = pytest.mark.usefixtures("stand_in")
TO_OUT = ["-o", "out", "-f", "txt"]


def test_only_outputs_in_one_folder_clash(capsys):
    put({"p/a.mp3": "1", "p/a.wav": "2", "p/x/a.wav": "3", "p/b.wav": "4", "q/b.wav": "5"})
    assert main(["p", "q", *TO_OUT]) == 0
    assert texts() == {
        "a.mp3.txt": "1",
        "a.wav.txt": "2",
        "x/a.txt": "3",
        "p_b.wav.txt": "4",
        "q_b.wav.txt": "5",
    }
    assert "p/a.mp3: writing a.mp3.*" in capsys.readouterr().err


def test_no_output_replaces_the_list_or_an_input_behind_a_link(capsys):
    put({"a.txt": "a.wav\nb.txt\nc.wav", "a.wav": "a", "real/sound": "b", "c.wav": "c"})
    os.symlink("real/sound", "b.txt")
    os.symlink("a.wav", "c.txt")
    before = texts(".")
    assert main(["@a.txt", "-f", "txt"]) == 0
    assert texts(".") == before | {"a.wav.txt": "a", "b.txt.txt": "b", "c.whisper-gpu.txt": "c"}
    assert "kept c.txt" in capsys.readouterr().err


def test_no_language_makes_an_output_replace_an_input():
    put({"a.wav": "hallo", "a.de.txt": "b"})
    assert main(["a.wav", "a.de.txt", "-f", "txt", "--output_name", "{stem}.{language}"]) == 0
    assert texts(".") == {
        "a.wav": "hallo",
        "a.de.txt": "b",
        "a.wav.de.txt": "hallo",
        "a.de.en.txt": "b",
    }


def test_names_too_long_for_the_disk_are_cut_and_stay_distinct(capsys, stand_in):
    put({f"in/{'語' * 83}{n}.au": str(n) for n in (10, 11)})
    command = ["in", *TO_OUT, "--output_name", "{stem}.{language}", "--skip_existing"]
    assert main(command) == main(command) == 0
    assert sorted(texts().values()) == ["10", "11"]
    assert all(name.startswith("語" * 70) for name in texts())
    assert len(stand_in.heard) == 2
    assert "too long" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "flags", "name"),
    [
        ("hallo", "{stem}.{language}", "{a}.de.txt"),
        ("", "{stem}.{language}", "{a}.und.txt"),
        ("hallo", "{language}-{stem} --task translate", "en-{a}.txt"),
        ("hallo", "{stem}.{ext}.{task}.{model} --model me/mine/", "{a}.wav.transcribe.mine.txt"),
        ("hallo", "minutes", "minutes.txt"),
    ],
)
def test_a_pattern_names_the_files_and_is_resumed(text, flags, name, stand_in):
    put({"{a}.wav": text})
    command = ["{a}.wav", *TO_OUT, "--skip_existing", "--output_name", *flags.split()]
    assert main(command) == main(command) == 0
    assert texts() == {name: text}
    assert stand_in.heard == ["{a}.wav"]


def test_files_in_another_language_than_the_one_given_do_not_count():
    put({"a.wav": "hallo"})
    command = ["a.wav", *TO_OUT, "--skip_existing", "--output_name", "{stem}.{language}"]
    assert main(command) == main([*command, "--language", "nl"]) == 0
    assert set(texts()) == {"a.de.txt", "a.nl.txt"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--output_name {lang}", "{language}"),
        ("--output_name {stem", "its fields are"),
        ("--output_name x/{stem}", "give the folder with -o"),
        ("--output_name minutes", "put {stem} in it"),
        ("--output_name {stem}" + "x" * 255, "shorten it"),
        ("--beside_input -o out", "only one"),
        ("-o taken", "cannot write to taken/x"),
    ],
)
def test_wrong_outputs_are_refused_before_any_work(flags, cause, capsys, stand_in):
    put({"in/a.wav": "a", "in/b.wav": "b", "in/x/c.wav": "c", "taken/x": ""})
    assert main(["in", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert stand_in.heard == []


def test_beside_input():
    put({"p/a.wav": "1", "p/x/a.wav": "2", "q/a.wav": "3"})
    before = texts(".")
    assert main(["p", "q/a.wav", "gone/a.wav", "--beside_input", "-f", "txt"]) == 1
    assert texts(".") == before | {"p/a.txt": "1", "p/x/a.txt": "2", "q/a.txt": "3"}
    assert not Path("gone").exists()


def test_convert_writes_beside_its_input():
    put({"p/a.wav": "1"})
    assert main(["p", "-o", "out", "-f", "json"]) == 0
    assert main(["convert", "out/a.json", "--beside_input", "-f", "txt"]) == 0
    assert texts()["a.txt"] == "1"


def test_only_a_recording_with_every_output_is_skipped(capsys, stand_in):
    put({f"in/{name}": "a" for name in ("a.mp3", "a.wav", "done.wav")})
    command = ["in", "-o", "out", "-f", "txt,srt", "--skip_existing"]
    assert main(command) == 0
    expected = texts()
    os.remove("out/a.wav.srt")
    stand_in.heard.clear()
    assert main(command) == 0
    assert stand_in.heard == ["in/a.wav"]
    assert texts() == expected
    assert capsys.readouterr().err.endswith("1 of 3 files done, 2 skipped as already done\n")


def test_warnings_fail_only_under_strict_and_are_then_never_skipped(capsys):
    put({"in/a.wav": "damaged", "in/b.wav": "tracks"})
    assert main(["in", *TO_OUT, "--strict"]) == 1
    assert texts() == {"b.txt": "tracks"}
    assert capsys.readouterr().err.splitlines() == [
        "error: in/a.wav: 2 s were lost (not saved, because of --strict)",
        "in/b.wav: track 1 was used",
        "1 of 2 files failed",
    ]
    assert main(["in", *TO_OUT, "--skip_existing"]) == 0
    warning, summary = capsys.readouterr().err.splitlines()
    assert warning == "warning: in/a.wav: 2 s were lost"
    assert "1 done with warnings" in summary
    assert main(["in", *TO_OUT, "--strict"]) == 1
    assert main(["in", *TO_OUT, "--strict", "--skip_existing"]) == 1
    assert texts()["a.txt"] == "damaged"


def test_a_full_disk_stops_the_run_and_the_next_completes_it(capsys, monkeypatch, stand_in):
    put({f"in/{name}.wav": name for name in "abcd"})
    write = DISK.write

    def write_until_full(path, *content):
        if path == "out/b.txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *content)

    with monkeypatch.context() as patch:
        patch.setattr(DISK, "write", write_until_full)
        assert main(["in", *TO_OUT]) == 1
    assert capsys.readouterr().err.splitlines() == [
        "error: in/b.wav: cannot write out/b.txt: No space left on device",
        "1 of 4 files failed, 2 left to do: run again with --skip_existing",
    ]
    assert main(["in", *TO_OUT, "--skip_existing"]) == 0
    assert texts() == {f"{name}.txt": name for name in "abcd"}
    assert stand_in.heard == [f"in/{name}.wav" for name in "abbcd"]


@pytest.mark.parametrize("order", ["break the model", "have a bug"])
def test_a_run_that_breaks_midway_exits_with_1_and_shows_where_only_if_asked(order, capsys):
    put({"in/a.wav": "a", "in/b.wav": order})
    assert main(["in", *TO_OUT]) == 1
    error, summary = capsys.readouterr().err.splitlines()
    assert error.startswith("error: ")
    assert summary.startswith("1 of 2 files done, 1 left to do")
    assert main(["in", *TO_OUT, "--debug"]) == 1
    assert "Traceback" in capsys.readouterr().err
