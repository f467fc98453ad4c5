"""Reading subtitles as people save them, and writing what independent readers open."""

import io
import json
import xml.etree.ElementTree as ET
from pathlib import Path

import av
import pysubs2
import pytest
import srt
import webvtt
from ttconv import model
from ttconv.imsc import reader as imsc

from whisper_gpu import OptionError, Segment, Transcript, TranscriptError
from whisper_gpu.formats import Layout, render
from whisper_gpu_cli.main import main

SRT = """\
1
00:00:01,000 --> 00:00:03,500
<i>It was</i> the year
1984

2
00:00:04,000 --> 00:00:06,000
42

3
00:00:06,000 --> 00:00:09,000 X1:10 X2:20 Y1:1 Y2:2
{\\an8}<font color="red">Café</font> & a < b

"""
VTT = """\
WEBVTT - a title

STYLE
::cue(.loud) { color: red }

intro
00:01.000 --> 00:03.000 line:0 align:start
<v Ana>Fish &amp; <00:00:02.000><c.loud><b>chips</b></c>

NOTE check this

2
00:04.000 --> 00:06.000
<v Ben>Yes.

NOTE the end

"""
ASS = """\
[Script Info]
; Timed twice
Title: A film
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, Bold, \
Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Thought,Georgia,31,&H0000FFFF,&H000000FF,&H00000000,&H00000000,0,-1,0,0,100,100,0,0,1,2,2,\
8,10,10,10,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 1,0:00:05.00,0:00:07.00,Thought,Ana,0,0,0,,{\\pos(9,9)}Well, {\\i0}no.\\NNever.
Comment: 0,0:00:01.00,0:00:02.00,Thought,,0,0,0,,to do
Dialogue: 0,0:00:01.00,0:00:03.00,Thought,,0,0,0,,{\\p1}m 0 0 l 9 9
Dialogue: 0,0:00:02.00,0:00:04.00,Thought,,0,0,0,,First

[Aegisub Extradata]
Data: 1,a,b
Data: 2,c,d
"""
CLEAN = {"srt": SRT, "vtt": VTT, "ass": ASS}
AWKWARD = "<i>x</i> & {\\an8} {y} a\\Nb ]]> 会議 \uffff"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(data, name="a.srt"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Transcript.load(name)


def written(transcript, format, **layout):
    return render(transcript, [format], Layout.parse(**layout))[format]


@pytest.mark.parametrize("format", CLEAN)
def test_a_file_keeps_all_that_it_held_in_its_own_format(format):
    assert written(load(CLEAN[format], f"a.{format}"), format) == CLEAN[format]


@pytest.mark.parametrize("format", CLEAN)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n", " \n"),
        lambda text: "\n\n" + text.replace("\n\n", "\n\n\n \n"),
        lambda text: text.rstrip(),
    ],
)
def test_files_as_people_save_them_give_the_same(format, saved):
    assert written(load(saved(CLEAN[format]), "saved.txt"), format) == CLEAN[format]


@pytest.mark.parametrize(
    "text",
    [
        SRT.replace("1\n00", "00").replace("\n2\n", "\n").replace("\n3\n", "\n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace("\n", "\n\n"),
        SRT.replace("\n2\n", "\n\ufeff17\n"),
        SRT.replace(",500", ".5").replace("00:00:04,000 --> ", "0:0:4-->"),
        SRT.replace(" --> ", "\t-->\t"),
        SRT.replace("-->", "\u2014>"),
        SRT + "\x1a",
    ],
)
def test_subrip_needs_no_numbers_or_exact_blank_lines(text):
    assert written(load(text), "srt") == SRT


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (SRT.encode("cp1252"), "a.srt", "line 12 is not UTF-8"),
        (SRT.replace("00:00:04,000", "00:00:0x,000"), "a.srt", "line 7 has no valid times"),
        (SRT.replace("04,000 --> ", "04,000 "), "a.srt", "line 7 has no valid times"),
        (SRT.replace("04,000", "04, 000"), "a.srt", "line 7 has no valid times"),
        (ASS.replace(",0,0,0,,First", ",First"), "a.ass", "line 15 lacks a field"),
        ("Dear Ana,\nhello", "a.srt", "no times"),
        ("hello", "a.vtt", "WEBVTT"),
        ("hello", "a.ass", "Events"),
        (ASS.replace("0:00:05.00", "soon"), "a.ass", "soon"),
        ("<tt", "a.ttml", "cannot read it as ttml"),
    ],
)
def test_a_bad_file_gets_its_cause(data, name, cause):
    with pytest.raises(TranscriptError, match=cause):
        load(data, name)


@pytest.mark.parametrize("text", ["9:30 -> 10:15", "I <3 you > her"])
@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
def test_text_that_resembles_times_or_a_tag_stays_text(header, text):
    assert load(f"{header}00:00:01.000 --> 00:00:02.000\n{text}\n").text.strip() == text


def test_the_columns_of_ass_are_those_of_its_format_lines():
    text = (
        "[Script Info]\n\n[V4+ Styles]\nFormat: Name, Italic\nStyle: Aside,-1\n\n[Events]\n"
        "Format: Start, End, Style, Text\nDialogue: 0:00:01.00,0:00:03.00,Aside,Well, no, never\n"
    )
    transcript = load(text, "a.ass")
    assert [cue.content for cue in srt.parse(written(transcript, "srt"))] == [
        "<i>Well, no, never</i>"
    ]
    transcript.segments[0].end = 4.5
    assert written(transcript, "ass") == text.replace("03.00", "04.50")


def test_ssa_is_written_as_ass():
    old = pysubs2.SSAFile.from_string(ASS).to_string("ssa")
    new = pysubs2.SSAFile.from_string(written(load(old, "a.ssa"), "ass"))
    assert new.format == "ass" and new.styles["Thought"].fontname == "Georgia"
    assert new[0].text == r"{\pos(9,9)}Well, {\i0}no.\NNever."


def test_ttml_keeps_its_language():
    assert 'xml:lang="en"' in written(load(written(awkward(), "ttml"), "a.ttml"), "ttml")


def test_other_formats_get_the_cues_their_emphasis_and_their_speakers():
    from_srt = webvtt.from_string(written(load(SRT), "vtt"))
    assert [cue.raw_text for cue in from_srt] == [
        "<i>It was</i> the year\n1984",
        "42",
        "Café &amp; a &lt; b",
    ]
    from_vtt = srt.parse(written(load(VTT), "srt"))
    assert [cue.content for cue in from_vtt] == ["Ana: Fish & <b>chips</b>", "Ben: Yes."]
    from_ass = srt.parse(written(load(ASS), "srt"))
    assert [cue.content for cue in from_ass] == ["<i>First</i>", "<i>Well, </i>no.\nNever."]
    assert written(load(VTT), "txt") == "Ana: Fish & chips\nBen: Yes.\n"


def test_moved_segments_move_the_times_inside_a_cue_too():
    transcript = load(VTT)
    transcript.segments[0].start, transcript.segments[0].end = 1.5, 3.5
    assert written(transcript, "vtt") == VTT.replace("01.000", "01.500").replace(
        "02.000", "02.500"
    ).replace("03.000", "03.500")


def test_changed_text_and_names_are_written():
    transcript = load(VTT).rename_speakers({"Ana": "Eva"})
    assert written(transcript, "vtt") == VTT.replace("Ana", "Eva")
    assert written(load(ASS).rename_speakers(["Eva"]), "ass") == ASS.replace("Ana", "Eva")
    transcript.segments[1].text = " No."
    assert "No." in written(transcript, "vtt")


def test_only_the_settings_that_are_given_change_a_files_cues():
    def times(**layout):
        cues = srt.parse(written(load(SRT), "srt", **layout))
        return [(cue.start.total_seconds(), cue.end.total_seconds()) for cue in cues]

    assert times(max_cps=7) == [(1, 3.86), (4, 6), (6, 9)]
    assert times(min_gap=13) == [(1, 4), (4, 6), (6, 9)]
    assert "<i>" in written(load(SRT), "srt", max_cps=7)
    assert len(times(max_words_per_line=1)) == 11


def awkward():
    segments = [
        Segment(start=3601, end=3605, text=" " + AWKWARD, speaker="Lee, Ana"),
        Segment(start=3607, end=3609.25, text=" Yes.", speaker="Ben"),
    ]
    return Transcript(text="", segments=segments, language="en", duration=4000)


def test_ffmpeg_reads_ass():
    data = written(awkward(), "ass", max_line_width=30).encode()
    with av.open(io.BytesIO(data), format="ass") as file:
        packets = [packet for packet in file.demux() if packet.size]
        times = [(p.pts * p.time_base, (p.pts + p.duration) * p.time_base) for p in packets]
        fields = [bytes(packet).decode().split(",", 8) for packet in packets]
    assert times == [(3601, 3605), (3607, 3609.25)]
    assert [each[3] for each in fields] == ["Lee; Ana", "Ben"]
    shown = fields[0][8].replace("\\N", " ").replace("\u2060", "")
    assert shown == "Lee, Ana: " + AWKWARD.replace("{", "｛").replace("}", "｝")


@pytest.mark.parametrize("highlight", [False, True])
def test_ttconv_reads_ttml(highlight, caplog):
    text = written(awkward(), "ttml", highlight_words=highlight)
    document = imsc.to_model(ET.ElementTree(ET.fromstring(text)))
    cues = [each for each in document.get_body().dfs_iterator() if isinstance(each, model.P)]
    parts = [each for each in cues[0].dfs_iterator() if isinstance(each, model.Text | model.Br)]
    shown = "".join(" " if isinstance(each, model.Br) else each.get_text() for each in parts)
    assert shown == "Lee, Ana: " + AWKWARD.replace("\uffff", "\ufffd")
    assert (cues[0].get_begin(), cues[-1].get_end(), document.get_lang()) == (3601, 3609.25, "en")
    assert not caplog.records


@pytest.mark.parametrize("format", ["srt", "vtt", "ass", "ttml"])
def test_what_is_written_is_read_back(format):
    first = load(SRT)
    again = load(written(first, format), f"b.{format}")
    assert [(s.start, s.end, s.text) for s in again.segments] == [
        (s.start, s.end, s.text) for s in first.segments
    ]
    nothing = Transcript(text="", segments=[], language=None)
    assert load(written(nothing, format), f"c.{format}").segments == []


def test_ass_refuses_times_that_it_cannot_hold():
    late = Transcript(text="", segments=[Segment(start=4e4, end=4e4 + 1, text="a")], language="en")
    with pytest.raises(OptionError, match="10 hours"):
        written(late, "ass")


def test_convert_never_writes_over_the_subtitles_that_it_reads():
    Path("a.srt").write_text(SRT)
    assert main(["convert", "a.srt", "-f", "srt,ass", "--max_cps", "5", "--overwrite"]) == 0
    assert Path("a.srt").read_text() == SRT != Path("a.srt.srt").read_text()


def test_check_lists_the_cues_that_break_a_rule(capsys):
    Path("good.vtt").write_text(VTT)
    Path("bad.srt").write_text(
        "1\n00:00:01,000 --> 00:00:02,000\nFar too much to read at once\n\n"
        "2\n00:00:02,000 --> 00:00:03,960\nFine\n\n"
        "3\n00:00:04,000 --> 00:00:05,917\nFine\n\n"
        f"4\n00:00:06,000 --> 00:00:16,000\n{'x' * 43}\nb\nc\n\n"
    )
    assert main(["convert", "--check", "good.vtt"]) == 0
    assert main(["convert", "--check", "bad.srt"]) == 1
    out, err = capsys.readouterr()
    fast, close, large = out.splitlines()
    assert fast.startswith("bad.srt: cue 1 at 00:00:01.000: too fast (28.0 characters a second")
    assert "cue 2" in close and "too close to the next (40 ms" in close
    assert all(fault in large for fault in ("too long", "too wide", "too tall"))
    assert "all 2 cues meet" in err and "3 of 4 cues" in err
    assert sorted(path.name for path in Path().iterdir()) == ["bad.srt", "good.vtt"]


def test_subtitles_inside_json_are_text():
    segments = [{"start": 0, "end": 1, "text": "WEBVTT 00:01.000 --> 00:02.000"}]
    assert load(json.dumps(segments), "a.json").segments[0].end == 1
