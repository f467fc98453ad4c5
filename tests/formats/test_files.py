import csv
import json
import os
import subprocess
import sys

import pytest

from whisper_gpu import OptionError, Segment, Transcript, formats


def transcript_of(*texts):
    segments = [Segment(id=i, start=i, end=i + 0.5, text=text) for i, text in enumerate(texts)]
    return Transcript(text="".join(texts), segments=segments, language="en", duration=len(texts))


def test_txt_has_a_line_a_segment(tmp_path):
    transcript_of(" One\ntwo.", "", " 会議").save(tmp_path / "new" / "a.TXT")
    assert (tmp_path / "new" / "a.TXT").read_bytes() == "One two.\n会議\n".encode()


def test_tsv_text_stays_text(tmp_path):
    transcript_of(" a\tb\r\nc", " =1+1", " - Hi", ' "Open quote', ' say "x"').save(
        tmp_path / "a.tsv"
    )
    with (tmp_path / "a.tsv").open(newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert rows[:2] == [["start", "end", "text"], ["0", "500", "a b c"]]
    assert [row[2] for row in rows[2:]] == ["'=1+1", "'- Hi", '"Open quote', 'say "x"']


def test_no_speech_gives_valid_empty_files():
    texts = formats.render(transcript_of(), formats.FORMATS, formats.Layout())
    assert json.loads(texts.pop("json"))["segments"] == []
    assert texts == {"txt": "", "srt": "", "vtt": "WEBVTT\n\n", "tsv": "start\tend\ttext\n"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_back_as_editors_save_it(tmp_path, encoding):
    transcript, path = transcript_of(" Réunion 会議"), tmp_path / "a.json"
    transcript.warnings.append(os.fsdecode(b"caf\xe9.wav is damaged"))
    transcript.save(path)
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert Transcript.load(path) == transcript


def test_the_format_comes_from_the_ending_or_the_argument(tmp_path):
    with pytest.raises(OptionError, match="srt"):
        transcript_of(" a").save(tmp_path / "a.doc")
    transcript_of(" a").save(tmp_path / "a.doc", "vtt")
    assert (tmp_path / "a.doc").read_text().startswith("WEBVTT")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(draft, path):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    monkeypatch.setattr(os, "replace", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        transcript_of(" new").save(tmp_path / "a.txt")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "a.txt").touch(0o600)
    transcript_of(" a").save(tmp_path / "a.txt")
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == 0o600


def test_saving_follows_a_link(tmp_path):
    (tmp_path / "link.txt").symlink_to(tmp_path / "real.txt")
    transcript_of(" a").save(tmp_path / "link.txt")
    assert (tmp_path / "real.txt").read_text() == "a\n"


def test_files_are_utf8_whatever_the_locale(tmp_path):
    program = """
import sys
from whisper_gpu import Segment, Transcript
segment = Segment(start=0, end=1, text="R\\xe9union \\u4f1a\\u8b70")
for path in sys.argv[1:]:
    Transcript(text=segment.text, segments=[segment], language="fr").save(path)
"""
    paths = [tmp_path / f"talk.{name}" for name in formats.FORMATS]
    in_ascii = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", program, *paths], env=in_ascii, check=True)
    assert all("Réunion 会議".encode() in path.read_bytes() for path in paths)
