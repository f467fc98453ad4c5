import json
from pathlib import Path

import pytest

from tests.cli.stand_in import texts
from whisper_gpu_cli.main import main
from whisper_gpu_cli.outputs import output_stems


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text=" one two"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps({"segments": [{"start": 0, "end": 4, "text": text}]}))


def test_lays_subtitles_out_again(capsys):
    save("a.json")
    assert main(["convert", "a.json", "--max-words-per-line", "1"]) == 0
    assert Path("a.srt").read_text() == (
        "1\n00:00:00,000 --> 00:00:02,000\none\n\n2\n00:00:02,000 --> 00:00:04,000\ntwo\n\n"
    )
    assert "estimated" in capsys.readouterr().err


def test_a_bad_file_does_not_stop_the_others(capsys):
    save("good.json")
    Path("bad.json").write_text("{")
    assert main(["convert", "bad.json", "gone.json", "good.json", "-ftxt,tsv", "-o", "out"]) == 1
    assert sorted(texts()) == ["good.tsv", "good.txt"]
    bad, gone, summary = capsys.readouterr().err.splitlines()
    assert bad.startswith("error: bad.json: not valid JSON")
    assert gone.startswith("error: gone.json: No such file")
    assert summary == "2 of 3 files failed"


def test_inputs_of_one_name_keep_their_own_outputs(capsys):
    save("x/a.json", " first")
    save("y/a.json", " second")
    assert main(["convert", "x/a.json", "y/a.json", "./x/a.json", "-f", "txt"]) == 0
    written = {path.name: path.read_text() for path in Path().glob("*.txt")}
    assert written == {"x_a.json.txt": "first\n", "y_a.json.txt": "second\n"}
    assert "y_a.json.*" in capsys.readouterr().err


def test_an_unwritable_output_is_reported(capsys):
    save("a.json")
    assert main(["convert", "a.json", "-o", "a.json/out"]) == 2
    assert "cannot write to a.json/out" in capsys.readouterr().err
    Path("a.txt").mkdir()
    assert main(["convert", "a.json", "-f", "txt", "--overwrite"]) == 1
    assert "cannot write a.txt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("inputs", "stems"),
    [
        (["a.b.wav", "no-ending", "x/c.mp3"], ["a.b", "no-ending", "c"]),
        (["a.mp3", "A.wav", "b.wav"], ["a.mp3", "A.wav", "b"]),
        (["a.mp3", "a.wav", "a.wav.flac"], ["a.mp3", "{here}_a.wav", "a.wav.flac"]),
        (["p/x/a.wav", "q/x/a.wav"], ["p_x_a.wav", "q_x_a.wav"]),
        (["audio.txt"], ["audio.txt"]),
        (["x/audio.txt"], ["audio"]),
    ],
)
def test_no_output_replaces_another_or_an_input(inputs, stems):
    expected = [stem.format(here=Path.cwd().name) for stem in stems]
    assert list(output_stems(inputs, Path(), ["txt"]).values()) == expected
