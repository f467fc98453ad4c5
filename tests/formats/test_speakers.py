"""Speakers in every format, their names, and the options about them."""

import csv
import html
import json

import pytest
import srt
import webvtt

from whisper_gpu import OptionError, Overlap, Segment, Transcript, Turn, Word
from whisper_gpu.formats import EVERY_FORMAT, Layout, render
from whisper_gpu.options import Options
from whisper_gpu_cli.main import main

SAID = [
    ("SPEAKER_00", "Good morning."),
    ("SPEAKER_00", "What brings you here on a day like this, when the roads are all under water?"),
    ("SPEAKER_01", "My knee."),
    ("SPEAKER_00", "Oh."),
]


@pytest.fixture
def talk():
    segments, time = [], 0.0
    for speaker, text in SAID:
        starts = [time + 0.25 * n for n in range(len(text.split()) + 1)]
        words = [
            Word(f" {word}", start, start + 0.25, 1.0, speaker)
            for word, start in zip(text.split(), starts, strict=False)
        ]
        segments.append(
            Segment(start=time, end=starts[-1], text=f" {text}", words=words, speaker=speaker)
        )
        time = starts[-1]
    turns = [Turn(0, 4.75, "SPEAKER_00"), Turn(4.5, 5, "SPEAKER_01"), Turn(5, 5.25, "SPEAKER_00")]
    text = "".join(segment.text for segment in segments)
    return Transcript(text=text, segments=segments, language="en", duration=9, turns=turns)


def files(transcript):
    return render(transcript, [name for name in EVERY_FORMAT if name != "docx"], Layout(), "a talk")


def test_every_format_shows_who_speaks(talk):
    texts = files(talk.rename_speakers(["Ana", "Ben B"]))
    assert texts["txt"] == f"Ana: {SAID[0][1]} {SAID[1][1]}\nBen B: My knee.\nAna: Oh.\n"
    cues = [cue.content for cue in srt.parse(texts["srt"])]
    assert cues[0].startswith("Ana: Good") and cues[-2:] == ["Ben B: My knee.", "Ana: Oh."]
    assert len(cues) == 4 and ":" not in cues[1]
    assert max(len(line) for cue in cues for line in cue.splitlines()) <= 42
    voices = [cue.voice for cue in webvtt.from_string(texts["vtt"])]
    assert voices == ["Ana", "Ana", "Ben B", "Ana"]
    assert texts["tsv"].splitlines()[::3] == [
        "start\tend\ttext\tspeaker",
        "4500\t5000\tMy knee.\tBen B",
    ]
    assert texts["rttm"].splitlines()[1] == "SPEAKER a_talk 1 4.500 0.500 <NA> <NA> Ben_B <NA> <NA>"
    saved = json.loads(texts["json"])
    assert saved["segments"][2]["words"][0]["speaker"] == saved["speakers"][1] == "Ben B"
    assert saved["overlaps"] == [{"start": 4.5, "end": 4.75, "speakers": ["Ana", "Ben B"]}]
    assert Transcript.from_dict(saved).turns == talk.turns


@pytest.mark.parametrize("name", ["<b>A & B</b>", "a --> b", "=1+1", '"Q', r"{\an8}", "安娜"])
def test_names_stay_text(talk, name):
    texts = files(talk.rename_speakers({"SPEAKER_01": name}))
    assert name in [html.unescape(cue.voice) for cue in webvtt.from_string(texts["vtt"])]
    cues = "\n".join(cue.content for cue in srt.parse(texts["srt"]))
    assert name in cues.replace("\u2060", "")
    assert not any(markup in cues for markup in ("<b>", "-->", "{\\"))
    cell = list(csv.DictReader(texts["tsv"].splitlines(), delimiter="\t"))[2]["speaker"]
    assert cell == ("'" if name[0] == "=" else "") + name
    assert {len(line.split()) for line in texts["rttm"].splitlines()} == {10}


def test_a_saved_name_cannot_add_lines(talk):
    expected = {name: text.count("\n") for name, text in files(talk).items()}
    talk.segments[2].speaker = talk.turns[1].speaker = "a\n\nb\tc"
    assert {name: text.count("\n") for name, text in files(talk).items()} == expected


def test_renaming_can_swap_and_join(talk):
    talk.rename_speakers({"SPEAKER_00": "SPEAKER_01", "SPEAKER_01": "SPEAKER_00"})
    assert talk.overlaps == [Overlap(4.5, 4.75, ["SPEAKER_01", "SPEAKER_00"])]
    assert (talk.rename_speakers("Ana,Ana").speakers, talk.overlaps) == (["Ana"], [])


@pytest.mark.parametrize(
    ("names", "cause"),
    [("a,b,c", "too many"), ({"Ben": "a"}, "no speaker 'Ben'"), (["a\nb"], "on one line")],
)
def test_a_bad_renaming_changes_nothing(talk, names, cause):
    with pytest.raises(OptionError, match=cause):
        talk.rename_speakers(names)
    assert talk.speakers == ["SPEAKER_00", "SPEAKER_01"]


def test_convert_names_the_speakers_of_whisperx(convert, tmp_path):
    said = [
        {"start": n, "end": n + 1, "text": "Hi.", "speaker": f"SPEAKER_0{1 - n}"} for n in (0, 1)
    ]
    assert convert({"segments": said}, "--speaker_names", "Ana,Ben", "-f", "all,rttm").status == 0
    assert (tmp_path / "0.txt").read_text() == "Ana: Hi.\nBen: Hi.\n"
    assert (tmp_path / "0.rttm").read_text().split()[7::10] == ["Ana", "Ben"]


def test_rttm_needs_speakers(tmp_path, capsys):
    with pytest.raises(OptionError, match="use diarize"):
        Transcript(text="", segments=[], language=None).save(tmp_path / "a.rttm")
    assert main(["a.wav", "-f", "rttm", "-o", str(tmp_path)]) == 2
    assert "add --diarize" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"num_speakers": 0}, "from 1 to 100"),
        ({"min_speakers": 3, "max_speakers": 2}, "no number of speakers fits"),
        ({"diarize": False, "speaker_names": "Ana"}, "speaker_names needs speaker labels"),
        ({"known_speakers": ["ana.wav"]}, "give NAME=FILE"),
        ({"known_speakers": {"Ana": "gone.wav"}}, "gone.wav.*No such file"),
        ({"known_speakers": {"Ana": [0.5]}}, "path or bytes"),
        ({"known_speakers": {" ": b""}}, "a name of"),
    ],
)
def test_bad_options_are_refused(arguments, cause):
    with pytest.raises(OptionError, match=cause):
        Options.parse(**arguments)
