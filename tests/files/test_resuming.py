"""What counts as done, for the command and the cluster alike."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.cli.stand_in import put, texts
from tests.cluster import without_ray
from whisper_gpu.files import origins
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main


@pytest.fixture(params=["transcribe --skip_existing", "cluster", "cluster -f parquet"])
def n_done(request, stand_in, monkeypatch):
    """Resumes the folder `in`, and gives the number of recordings that were transcribed."""
    models = stand_in, without_ray.install(monkeypatch)

    def run(flags=""):
        for model in models:
            model.heard.clear()
        words = f"{request.param} in -o out --model tiny {flags}"
        assert main(words.split()) == 0
        return sum(len(model.heard) for model in models)

    return run


@pytest.fixture
def reads(monkeypatch):
    """The recordings that are read to see whether they have changed."""
    paths, digest_of = [], origins.digest_of
    monkeypatch.setattr(origins, "digest_of", lambda *a: paths.append(a[1]) or digest_of(*a))
    return paths


def as_released():
    """Version 0.1.0 wrote the same files, and no records."""
    shutil.rmtree("out/.whisper-gpu")


def resume(*flags):
    assert main(["in", "-o", "out", "--skip_existing", *flags]) == 0


@pytest.mark.parametrize(
    ("flags", "again"),
    [
        ("--model base", 1),
        ("--language de", 1),
        ("--beam_size 1", 1),
        ("--initial_prompt Hello", 1),
        ("--vad_threshold 0.3", 1),
        ("--word_timestamps", 1),
        ("--compute_type int8", 1),
        ("--model openai/whisper-tiny --beam_size 5 --max_duration 60", 0),
        ("--batch_size 2 --backend torch --threads 1 --device cpu --fp16 False", 0),
    ],
)
def test_only_what_changes_the_result_brings_the_work_back(flags, again, n_done):
    put({"in/a.wav": "one"})
    assert [n_done(), n_done(flags), n_done(flags), n_done()] == [1, again, 0, again]


def test_content_decides_and_not_size_or_date(n_done):
    silence = " " * 3_000_000
    put({"in/a.wav": f"{silence}one{silence}", "in/b.wav": "two"})
    assert n_done("--max_line_width None") == 2
    put({"in/a.wav": f"{silence}uno{silence}"})
    os.utime("in/b.wav", (3e9, 3e9))
    assert n_done("--max_line_width None") == 1


def test_a_model_on_disk_goes_by_its_weights(n_done):
    put({"in/a.wav": "one", "mine/model.safetensors": "first"})
    assert n_done("--model mine") == 1
    os.rename("mine", "moved")
    assert n_done("--model moved") == 0
    put({"moved/model.safetensors": "tuned"})
    assert n_done("--model moved") == 1


def test_a_long_recording_is_read_again_only_once_after_a_copy(n_done, reads):
    put({"in/a.wav": "one" + " " * 300_000})
    assert (n_done(), n_done(), len(reads)) == (1, 0, 1)
    for folder in ("out", "in"):
        os.rename(folder, "old")
        shutil.copytree("old", folder, copy_function=shutil.copy)
        shutil.rmtree("old")
    assert (n_done(), n_done(), len(reads)) == (0, 0, 2)


def test_what_the_released_version_finished_is_not_done_again(n_done, capsys):
    put({"in/a.wav": "one"})
    assert n_done() == 1
    as_released()
    put({"in/b.wav": "two"})
    assert (n_done(), n_done()) == (1, 0)
    assert "skipping 1 by name and date alone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "again"), [("--language en", 0), ("--language de", 1), ("--replace names", 1)]
)
def test_released_outputs_do_not_count_for_what_they_cannot_be(flags, again, n_done):
    put({"in/a.wav": "one", "names": "one => uno"})
    assert n_done() == 1
    as_released()
    assert n_done(f"{flags} --overwrite") == again


def test_a_recording_that_changes_during_the_work_is_not_done(n_done, monkeypatch, capsys):
    put({"in/a.wav": "one"})
    origin = origins.Recipe.origin
    with monkeypatch.context() as patch:
        patch.setattr(origins.Recipe, "origin", lambda *a: put({"in/a.wav": "new!"}) or origin(*a))
        assert n_done() == 1
    assert "it changed while it was transcribed" in capsys.readouterr().err
    assert (n_done(), n_done()) == (1, 0)


def test_the_command_and_the_cluster_resume_each_other(stand_in, monkeypatch):
    cluster = without_ray.install(monkeypatch)
    put({"in/a.wav": "one"})
    resume()
    put({"in/b.wav": "two"})
    assert main(["cluster", "in", "-o", "out"]) == 0
    resume()
    assert (stand_in.heard, cluster.heard) == (["in/a.wav"], ["two"])


def test_released_files_that_are_out_of_date_are_kept(stand_in):
    put({"in/a.wav": "one", "in/b.wav": "two"})
    resume("-f", "txt,json", "--model", "tiny")
    as_released()
    Path("in/a.wav").write_text("newer")
    resume("-f", "txt", "--model", "tiny")
    assert (texts()["a.txt"], texts()["a.whisper-gpu.txt"]) == ("one", "newer")
    resume("-f", "txt", "--model", "base")  # the JSON names the model
    assert stand_in.heard[2:] == ["in/a.wav", "in/a.wav", "in/b.wav"]


def test_another_programs_json_is_no_transcript(stand_in):
    put({"in/a.wav": "one"})
    Path("out").mkdir()
    Path("out/a.json").write_text('{"uploader": "someone"}')
    resume("-f", "json")
    assert json.loads(texts()["a.whisper-gpu.json"])["text"] == "one"


def test_outputs_are_known_under_another_name(stand_in):
    put({"in/a.wav": "one", "in/b.wav": "two"})
    resume("-f", "txt")
    os.rename("in/a.wav", "in/c.wav")
    os.rename("out/a.txt", "out/c.txt")
    os.rename("out/b.txt", "out/d.txt")
    put({"in/b.wav": "new"})
    resume("-f", "txt")
    put({"in/d.wav": "not two"})
    resume("-f", "txt")
    assert stand_in.heard[2:] == ["in/b.wav", "in/d.wav"]


def test_subtitles_depend_on_their_layout_until_they_are_converted(stand_in):
    put({"in/a.wav": "one two"})
    resume()
    resume("-f", "txt,json", "--max_words_per_line", "1")
    assert len(stand_in.heard) == 1
    resume("--max_words_per_line", "1")
    assert len(stand_in.heard) == 2
    Path("out/a.json").write_text(texts()["a.json"].replace("two", "too"))
    assert main(["convert", "out/a.json", "-o", "out", "-f", "srt,vtt"]) == 0
    resume()
    assert len(stand_in.heard) == 2
    assert "one too" in texts()["a.srt"]


def test_the_default_model_may_be_named_or_not(stand_in, monkeypatch):
    monkeypatch.setattr(model_flags, "model_name", lambda *arguments: "tiny")
    put({"in/a.wav": "one"})
    for flags, heard in (("--model=base", 1), ("", 2), ("--model=tiny", 2), ("--model=base", 3)):
        resume(*flags.split())
        assert len(stand_in.heard) == heard
    resume("--model=tiny")
    resume()
    assert len(stand_in.heard) == 4


def test_nothing_is_written_among_the_inputs(n_done):
    put({"in/a.wav": "one"})
    before = [os.stat(path).st_ctime_ns for path in ("in", "in/a.wav")]
    assert (n_done(), n_done()) == (1, 0)
    assert [os.stat(path).st_ctime_ns for path in ("in", "in/a.wav")] == before


def test_a_record_of_version_1_is_still_read(stand_in):
    origin = {
        "size": 3,
        "digest": "7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed",
        "stamp": "2220706 1798609952911748403 1798609952911748403",
        "model": "openai/whisper-large-v3-turbo",
        "is_default_model": False,
        "options": "0e7b6a9ff46e6b3f",
        "layout": "06e1a1b210153fdd",
        "has_warnings": False,
    }
    files = {"srt": [0, 37, "f54a576c44dcef6af4e5f465feab36abfe05b61365c41bd9b2517abb70023c5d"]}
    record = {"version": 1, "entries": [{"origin": origin, "files": files, "is_finished": True}]}
    put({"out/.whisper-gpu/a.rec": json.dumps(record), "in/a.wav": "one"})
    put({"out/a.srt": "1\n00:00:00,000 --> 00:00:01,000\none\n\n"})
    flags = "-fsrt", "--model=turbo", "--language=de", "--vad_threshold=0.3", "--max_line_width=30"
    resume(*flags)
    assert stand_in.heard == []
    put({"in/a.wav": "two"})
    resume(*flags)
    assert list(texts()) == ["a.srt"]


def test_a_file_of_replacements_counts_by_its_content(n_done):
    put({"in/a.wav": "one", "names": "one => uno"})
    assert (n_done("--replace names"), n_done("--replace names")) == (1, 0)
    put({"names": "one => eins"})
    assert n_done("--replace names") == 1
