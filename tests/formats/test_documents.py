"""Transcripts to read, as independent readers open them."""

import io
import json
import sys
import xml.etree.ElementTree as ET
import zipfile
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.cli.stand_in import StandIn, put
from whisper_gpu import Segment, Transcript, Word
from whisper_gpu.formats import Layout, encode
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def transcript_of(*rows):
    segments = [Segment(start=s, end=e, text=text, speaker=who) for s, e, text, who in rows]
    return Transcript(text="", segments=segments, language="en", duration=segments[-1].end)


def read(transcript, format, title="", **layout):
    """The text of each paragraph."""
    data = encode(transcript, [format], Layout.parse(paragraphs=True, **layout), title)[format]
    if format == "txt":
        return data.decode().strip().split("\n\n")
    if format == "md":
        page = MarkdownIt().enable(["table", "strikethrough"]).render(data.decode())
        blocks = ET.fromstring(f"<page>{page}</page>")
        assert {each.tag for each in blocks.iter()} <= {"page", "h1", "p", "strong"}
        return ["".join(block.itertext()) for block in blocks]
    return ["".join(block.itertext()) for block in word_document(data).iter(f"{WORD}p")]


def word_document(data):
    return ET.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("word/document.xml"))


@pytest.mark.parametrize("format", ["txt", "md", "docx"])
def test_paragraphs_end_at_turns_and_pauses(format):
    transcript = transcript_of(
        (0, 2, " Hello.", "Ana"),
        (2.5, 4, " I wanted to", "Ana"),
        (6.5, 8, " ask you.", "Ana"),
        (3671, 3672, " Well?", "Ana"),
        (3672, 3673, "はい。", "Ben"),
        (3673, 3674, "どうぞ。", "Ben"),
    )
    assert read(transcript, format) == [
        "[00:00:00] Ana: Hello. I wanted to ask you.",
        "[01:01:11] Ana: Well?",
        "[01:01:12] Ben: はい。どうぞ。",
    ]


def test_a_long_speech_is_divided_at_its_longest_pause():
    sentence = " This sentence takes up fifty characters, or near."
    rows = [(4 * n + (n >= 8), 4 * n + 3.5 + (n >= 8), sentence, None) for n in range(20)]
    assert [text.count("This") for text in read(transcript_of(*rows), "txt")] == [8, 12]


@pytest.mark.parametrize("format", ["md", "docx"])
def test_text_stays_text(format):
    text = r"(x) *a* _b_ `c` <b>d</b> [e](f) ![g](h) &amp; ~~i~~ \* | # <http://j.k>"
    transcript = transcript_of((0, 1, text + "\n\n# \x07end", "**<Ana>_"))
    assert read(transcript, format, "# a_b_ #") == [
        "# a_b_ #",
        f"[00:00:00] **<Ana>_: {text} # end",
    ]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([" Pay", " 2", ",500", " now"], "Pay [2,500?] now"),
        ([" A", " well", "-known", " name"], "A [well-known?] name"),
        (["我", "们", "走", "吧"], "我们[走?]吧"),
    ],
)
def test_a_word_that_was_timed_in_parts_is_marked_whole(parts, expected):
    transcript = transcript_of((0, 4, "".join(parts), None))
    transcript.segments[0].words = [
        Word(part, n, n + 1, 0.2 if n == 2 else 0.9) for n, part in enumerate(parts)
    ]
    assert read(transcript, "txt", mark_doubtful=True) == [f"[00:00:00] {expected}"]


def test_doubtful_words_are_marked_on_request():
    words = [Word(" Ask", 0, 1, 0.9), Word(" Kara,", 1, 2, 0.2), Word(" now.", 2, 3, 0.8)]
    transcript = transcript_of((0, 3, " Ask Kara, now.", None))
    transcript.segments[0].words = words
    assert read(transcript, "md") == ["[00:00:00] Ask Kara, now."]
    for format in ("txt", "md"):
        assert read(transcript, format, mark_doubtful=True) == ["[00:00:00] Ask [Kara?], now."]
    document = word_document(encode(transcript, ["docx"], Layout(mark_doubtful=True))["docx"])
    marked = [
        run for run in document.iter(f"{WORD}r") if run.find(f"*/{WORD}highlight") is not None
    ]
    assert ["".join(run.itertext()) for run in marked] == ["Kara"]


def test_an_edited_document_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.json").write_text(json.dumps([{"start": 0, "end": 1, "text": "one"}]))
    assert main(["convert", "a.json", "-f", "docx"]) == 0
    assert main(["convert", "a.json", "-f", "docx"]) == 0
    assert [path.name for path in Path().glob("*.docx")] == ["a.docx"]
    Path("a.docx").write_bytes(b"mine")
    assert main(["convert", "a.json", "-f", "docx"]) == 0
    assert Path("a.docx").read_bytes() == b"mine" and zipfile.is_zipfile("a.whisper-gpu.docx")


def test_paragraphs_are_not_skipped_as_done_and_docx_is_refused_early(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_flags, "load", lambda *_, **__: model)
    model = StandIn()
    put({"a.wav": "one"})
    assert main(["a.wav", "-f", "txt"]) == 0
    assert main(["a.wav", "-f", "txt", "--paragraphs", "--skip_existing"]) == 0
    assert Path("a.txt").read_text() == "[00:00:00] one\n"
    monkeypatch.setitem(sys.modules, "docx", None)
    assert main(["a.wav", "-f", "docx"]) == 2
    assert "whisper-gpu[docx]" in capsys.readouterr().err and len(model.heard) == 2


def test_an_unspoken_name_opens_a_paragraph_at_the_time_of_its_speech():
    rows = (0, 2, "Hello.", None), (2, 2, "\nBen:", None), (9, 10, " Yes?", None)
    transcript = transcript_of(*rows)
    transcript.segments[1].unheard = True
    assert read(transcript, "txt") == ["[00:00:00] Hello.", "[00:00:09] Ben: Yes?"]
