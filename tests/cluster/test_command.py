"""All of the command but Ray and the model."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import whisper_gpu
from tests.cli.stand_in import put, texts
from tests.cluster import without_ray
from tests.cluster.without_ray import cluster
from whisper_gpu import DeviceError, OptionError, Segment, Transcript, Word
from whisper_gpu.cluster import job, rows
from whisper_gpu.cluster.parts import TablePart
from whisper_gpu.cluster.session import connected


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return without_ray.install(monkeypatch)


def saved_rows(format):
    if format == "parquet":
        return pq.read_table("out").to_pylist()
    parts = Path("out").glob("*.jsonl")
    return [json.loads(line) for part in parts for line in part.read_bytes().splitlines()]


def results(format):
    found = saved_rows(format)
    return sorted((os.path.relpath(row["path"]), row["error"] or row["text"]) for row in found)


def test_usual_files_have_the_plain_commands_names():
    put({"in/a.wav": "one", "in/a.mp3": "two", "in/x/b.wav": "three", "in/._b.wav": "no"})
    assert cluster("in", "-f", "txt") == 0
    assert texts() == {"a.wav.txt": "one", "a.mp3.txt": "two", "x/b.txt": "three"}


def test_all_means_the_usual_formats():
    put({"in/a.wav": "one"})
    assert cluster("in") == 0
    assert set(texts()) == {"a.txt", "a.srt", "a.vtt", "a.tsv", "a.json"}


def test_a_second_run_writes_only_the_missing_files(model, capsys):
    put({"in/a.wav": "hallo", "in/b.wav": "two", "in/c.wav": "bad"})
    flags = "in", "-f", "txt,srt", "--output_name", "{stem}.{language}"
    assert cluster(*flags) == 1
    assert results("jsonl") == [("in/c.wav", "not audio")]
    os.remove("out/b.en.srt")
    put({"in/c.wav": "mended", "out/.whisper-gpu-0.part": "", "out/other/.whisper-gpu-0.part": ""})
    model.heard.clear()
    assert cluster(*flags) == 0
    assert model.heard == ["two", "mended"]
    assert "2 of 3 files done, 1 skipped" in capsys.readouterr().err
    names = {f"{name}.{ending}" for name in ("a.de", "b.en", "c.en") for ending in ("txt", "srt")}
    assert set(texts()) == names | {"other/.whisper-gpu-0.part"}


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_every_input_has_one_row_however_often_it_is_run(format, model):
    put(
        {"in/a.wav": "one\u2028line", "in/b.wav": "bad", "in/c.wav": "bug", "in/d.wav": "interrupt"}
    )
    expected = [
        ("in/a.wav", "one\u2028line"),
        ("in/b.wav", "not audio"),
        ("in/c.wav", "KeyError: 'bug'"),
    ]
    assert cluster("in", "-f", format) == 130
    assert results(format) == expected
    put({"in/b.wav": "mended", "in/d.wav": "four"})
    model.heard.clear()
    assert cluster("in", "in/a.wav", "-f", format) == 1
    assert model.heard == ["mended", "bug", "four"]
    expected[1] = ("in/b.wav", "mended")
    assert results(format) == [*expected, ("in/d.wav", "four")]
    assert cluster("in/a.wav", "-f", format) == 0  # another input's failure stays
    assert len(results(format)) == 4


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_a_new_row_replaces_the_old_one_even_across_a_kill(format, model, monkeypatch):
    put({"in/a.wav": "one", "in/b.wav": "two"})
    assert cluster("in", "-f", format) == 0
    put({"in/a.wav": "uno"})
    with monkeypatch.context() as patch:
        patch.setattr(TablePart, "remove_rows", lambda *arguments: None)
        assert cluster("in", "-f", format) == 0
    assert len(results(format)) == 3
    put({"in/b.wav": "dos"})
    assert cluster("in", "-f", format) == 0
    assert results(format) == [("in/a.wav", "uno"), ("in/b.wav", "dos")]
    assert model.heard == ["one", "two", "uno", "dos"]
    os.remove("in/a.wav")  # its row still stands
    put({"list": "in/a.wav"})
    assert cluster("@list", "-f", format) == 0


@pytest.mark.parametrize("has_record", [True, False])
def test_rows_that_were_edited_or_have_no_record_are_not_replaced(has_record, capsys):
    put({"in/a.wav": "one"})
    assert cluster("in", "-f", "jsonl") == 0
    [part] = Path("out").glob("part-*")
    part.write_text(part.read_text().replace('"one"', '"corrected"'))
    if not has_record:
        shutil.rmtree("out/.whisper-gpu")
    assert cluster("in", "-f", "jsonl") == 0
    assert cluster("in", "-f", "jsonl", "--model", "base") == 1
    assert "give --overwrite, or another folder" in capsys.readouterr().err
    assert results("jsonl") == [("in/a.wav", "corrected")]
    assert cluster("in", "-f", "jsonl", "--model", "base", "--overwrite") == 0
    assert results("jsonl") == [("in/a.wav", "one")]


def test_a_users_own_list_of_failures_is_kept(capsys):
    own = '{"path": "a.wav", "error": "hum", "asked": "Ann"}'
    put({"in/a.wav": "bad", "out/failures.jsonl": own})
    assert cluster("in") == 2
    assert "move it away" in capsys.readouterr().err
    assert texts() == {"failures.jsonl": own}


def test_fp16_on_a_cpu_warns_and_goes_on(monkeypatch, model, capsys):
    loaded = []
    monkeypatch.setattr(whisper_gpu, "load_model", lambda *a, **how: loaded.append(how) or model)
    put({"in/a.wav": "one"})
    assert cluster("in", "--fp16", "True", "--device", "cpu") == 0
    assert loaded[0]["compute_type"] == "float32"
    assert "fp16 needs a GPU" in capsys.readouterr().err


def test_a_failure_to_search_is_forgotten_once_it_is_mended(monkeypatch):
    put({"in/a.wav": "one", "in/locked/b.wav": "two"})
    os.symlink("nowhere.wav", "in/link.wav")
    scandir = os.scandir

    def refuse_locked(folder):
        if str(folder).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse_locked)
        assert cluster("in", "-f", "jsonl") == 1
    assert [path for path, _ in results("jsonl")] == ["in/a.wav", "in/link.wav", "in/locked"]
    os.remove("in/link.wav")
    assert cluster("in", "-f", "jsonl") == 0
    assert results("jsonl") == [("in/a.wav", "one"), ("in/locked/b.wav", "two")]


def test_an_error_that_ends_a_task_is_its_files_cause():
    put({"in/a.wav": "end the task", "in/b.wav": "two"})
    assert cluster("in", "-f", "jsonl") == 1
    assert results("jsonl") == [("in/a.wav", "RuntimeError: ended"), ("in/b.wav", "two")]


def test_a_row_holds_the_whole_transcript():
    words = [Word(" Hi", 0.5, 1.0, 0.9)]
    segment = Segment(start=0.5, end=1, text=" Hi", words=words, language="en", channel=1)
    result = Transcript(text=" Hi", segments=[segment], language="en", duration=2, notes=["x"])
    [row] = rows.as_table([rows.result_row(result)]).to_pylist()
    assert Transcript.from_dict(row) == result
    assert set(result) - set(row) == {"schema_version"}
    assert set(row["segments"][0]) == set(segment)


def test_lists_and_manifests():
    put({"x/a.wav": "one", "y/a.wav": "two", "list": '\ufeff"x/a.wav"\r\n\r\ngone.wav\r\n'})
    put({"all.parquet/_SUCCESS": ""})
    pq.write_table(pa.table({"file": ["y/a.wav", "x/a.wav"]}), "all.parquet/0.parquet")
    assert cluster("@list", "all.parquet", "--path_column", "file", "-f", "txt") == 1
    [(path, cause)] = results("jsonl")
    assert path == "gone.wav" and "no such file" in cause
    assert (texts()["x_a.wav.txt"], texts()["y_a.wav.txt"]) == ("one", "two")


def test_a_name_that_is_not_unicode_is_done_once(model):
    put({os.fsdecode(b"in/caf\xe9.wav"): "one"})
    for _ in range(2):
        assert cluster("in", "-f", "parquet") == 0
    assert results("parquet") == [("in/caf\\udce9.wav", "one")]
    assert cluster("in", "-f", "txt") == 0
    assert Path(os.fsdecode(b"out/caf\xe9.txt")).read_text() == "one\n"


def test_any_filesystem_of_fsspec(tmp_path, model):
    memory, top = fsspec.filesystem("memory"), tmp_path.name
    memory.pipe({f"/{top}/in/x y/50% #1.wav": b"one", f"/{top}/in/notes.pdf": b"no"})
    for _ in range(2):
        assert cluster(f"memory://{top}/in", "-o", f"memory://{top}/out", "-f", "txt") == 0
    assert memory.cat(memory.glob(f"/{top}/out/**/*.txt")) == {
        f"/{top}/out/x y/50% #1.txt": b"one\n"
    }
    assert model.heard == ["one"]


def test_a_file_that_cannot_be_written_is_a_failure():
    put({"in/a.wav": "one", "in/b.wav": "damaged", "out/a.txt/taken": ""})
    assert cluster("in", "-f", "txt", "--overwrite") == 1
    [(path, cause)] = results("jsonl")
    assert path == "in/a.wav" and cause.startswith("cannot write")
    assert texts()["b.txt"] == "damaged"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere", "no such file"),
        ("empty", "no recordings in empty"),
        ("paths.csv", "write @paths.csv"),
        ("nope://a/b", "cannot use nope://"),
        ("holes.parquet", "row 2 of"),
        ("holes.parquet --path_column file", "one of path"),
        ("text.parquet", "cannot read text.parquet"),
        ("in -f srt,parquet", "give it to -f alone"),
        ("in -f all,jsonl", "give it to -f alone"),
        ("in -f all,parquet,jsonl", "give it to -f alone"),
        ("in -o paths.csv", "cannot write"),
        ("in -f parquet -o old", "is damaged"),
        ("in --device cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("in --device cuda", "room for 0 workers"),
        ("in --workers 0", "give 1 or more"),
        ("in --storage_options paths.csv", "not valid JSON"),
        ("in", "the model knows only English"),
    ],
)
def test_bad_input_is_one_line(words, message, capsys):
    put({"in/a.wav": "unsuitable", "empty/a.pdf": "", "paths.csv": "a.wav", "text.parquet": "a"})
    put({"old/part-1-a.parquet": "cut"})
    pq.write_table(pa.table({"path": ["in/a.wav", None]}), "holes.parquet")
    assert cluster(*words.split()) == 2
    line = capsys.readouterr().err.splitlines()[-1]
    assert message in line and "--debug" not in line


def test_a_broken_gpu_ends_the_worker_and_fails_no_file(monkeypatch):
    put({"in/a.wav": "break the GPU"})
    monkeypatch.setattr(os, "_exit", sys.exit)
    with pytest.raises(SystemExit):
        cluster("in")
    assert texts() == {}


def test_an_address_where_no_head_listens_is_refused_at_once():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(OptionError, match="cannot join Ray"), connected(address):
            pass


def test_a_missing_extra_gives_the_pip_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "whisper_gpu.cluster")
    assert cluster("in") == 2
    assert capsys.readouterr().err.strip().endswith("pip install 'whisper-gpu[cluster]'")


@pytest.mark.parametrize(
    ("machines", "wanted", "expected"),
    [
        ([{"CPU": 4}, {"CPU": 64, "GPU": 8}, {"CPU": 8, "GPU": 1}], {}, (9, "cuda", None)),
        ([{"CPU": 16, "GPU": 1}], {"device": "cpu"}, (4, "cpu", 4)),
        ([{"CPU": 2}], {}, (1, "cpu", 2)),
        ([{"CPU": 16}], {"workers": 1}, (1, "cpu", 16)),
        ([{}, {"CPU": 16}, {"CPU": 16}, {"CPU": 16}], {"workers": 4}, (4, "cpu", 8)),
        ([{"CPU": 2}], {"device": "cuda", "workers": 8, "may_grow": True}, (8, "cuda", None)),
    ],
)
def test_the_pool_takes_the_whole_cluster(machines, wanted, expected):
    pool = job.Pool.sized(machines, 1000, **wanted)
    assert (pool.workers, pool.device, pool.threads) == expected


def test_a_few_recordings_are_spread_over_every_gpu():
    pool = job.Pool.sized([{"CPU": 64, "GPU": 8}], 16)
    assert (pool.workers, pool.tasks_a_worker, pool.files_a_task) == (8, 2, 1)


def test_workers_that_could_never_start_are_refused():
    with pytest.raises(DeviceError, match="room for 2 workers with a GPU each"):
        job.Pool.sized([{"CPU": 8, "GPU": 2}], 1000, workers=3)
