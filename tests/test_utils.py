"""The helpers that openai-whisper's programs import."""

import io
import json

import pytest
import srt
from whisper import utils as theirs

import whisper_gpu as whisper
from whisper_gpu.utils import format_timestamp, get_writer


@pytest.fixture
def result():
    segment = whisper.Segment(start=0.5, end=2.5, text=" Grüß dich.")
    return whisper.Transcript(text=segment.text, segments=[segment], language="de", duration=9)


def test_a_writer_names_its_files_as_openai_whispers_does(result, tmp_path):
    options = {"max_line_width": None, "max_line_count": None, "highlight_words": False}
    for folder, get in (("ours", whisper.utils.get_writer), ("theirs", theirs.get_writer)):
        (tmp_path / folder).mkdir()
        get("all", tmp_path / folder)(result, "audio/a.b.mp3", options)
    ours = {path.name: path.read_text() for path in (tmp_path / "ours").iterdir()}
    assert ours.keys() == {path.name for path in (tmp_path / "theirs").iterdir()}
    assert ours["a.b.txt"] == (tmp_path / "theirs" / "a.b.txt").read_text()
    assert json.loads(ours["a.b.json"]) == json.loads((tmp_path / "theirs/a.b.json").read_text())


def test_a_writer_takes_a_result_that_a_program_has_changed(result, tmp_path):
    result["segments"][0]["topic"] = "A"
    result["segments"].append({"start": 4, "end": 6, "text": " Two words."})
    for given in (result, json.loads(json.dumps(result))):
        get_writer("srt", ".").write_result(given, file := io.StringIO(), max_line_width=5)
        assert [cue.content for cue in srt.parse(file.getvalue())] == ["Grüß\ndich.", "Two\nwords."]
        get_writer("json", tmp_path)(given, "a.wav")
        assert json.loads((tmp_path / "a.json").read_bytes())["segments"][0]["topic"] == "A"
    with pytest.raises(whisper.OptionError, match="srt or vtt"):
        get_writer("xml", ".")


@pytest.mark.parametrize("seconds", [0, 59.9996, 61.5, 3600, 400_000.25])
def test_times_are_written_as_openai_whisper_writes_them(seconds):
    for style in ((), (True, ",")):
        assert format_timestamp(seconds, *style) == theirs.format_timestamp(seconds, *style)
