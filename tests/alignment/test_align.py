"""`model.align` and the command, with tiny on the samples."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile

from tests.transcription.material import assert_in_order, clip, join, silence, tone
from whisper_gpu import AlignmentError, OptionError, Segment, Transcript, TranscriptError
from whisper_gpu.alignment.options import alignment_options
from whisper_gpu.alignment.script import open_script
from whisper_gpu.formats import Layout, render
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.main import main

YOUNG, SELFISH, AMIABLE = (
    "He was not an ill-disposed young man.",
    "Unless to be rather cold hearted, and rather selfish, is to be ill-disposed.",
    "He might even have been made amiable himself.",
)
SCRIPT = f"""\
# Chapter  One\r

READER: {YOUNG}
The lighthouse keeper counted forty gulls on the northern rocks before breakfast.
READER: «Unless to be rather cold
hearted, and rather selfish, is to be ill-disposed.»

READER: {AMIABLE}
"""


@pytest.fixture(scope="module")
def aligned(tiny_model):
    """The clips start at 4, 8, 14.3 and 21.4 s. The third is not in the script."""
    pause = silence(1)
    return tiny_model.align(join(tone(4), 2, pause, 3, pause, 4, pause, 5), SCRIPT)


@pytest.fixture
def command(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_flags, "load", lambda *_, **__: contextlib.nullcontext(tiny_model))
    soundfile.write("a.wav", join(2, silence(1), 5), 16000)
    return lambda *words: main(["align", *words, "--language", "en"])


def test_the_text_is_kept_character_for_character(aligned):
    assert aligned.text == SCRIPT == "".join(w.word for s in aligned.segments for w in s.words)
    assert_in_order(aligned)


def test_what_differs_is_reported_and_the_rest_is_in_its_place(aligned):
    heard = [segment for segment in aligned.segments if not segment.unheard]
    spans = [time for segment in heard for time in (segment.start, segment.end)]
    assert spans == pytest.approx([4.2, 6.8, 8.25, 13.1, 21.6, 24.4], abs=0.3)
    unheard = " ".join(segment.text for segment in aligned.segments if segment.unheard).split()
    assert unheard[:5] == ["#", "Chapter", "One", "READER:", "The"] and len(unheard) == 18
    [ad_lib] = aligned.unscripted
    assert (ad_lib.start, ad_lib.end) == pytest.approx((14.5, 20.1), abs=0.3)
    assert "lighthouse" in aligned.warnings[0] and "married" in aligned.warnings[1]


def test_subtitles_hold_only_what_was_heard_and_json_holds_all(aligned, tmp_path):
    subtitles = render(aligned, ["srt"], Layout())["srt"]
    assert "amiable himself" in subtitles and "READER" not in subtitles
    aligned.save(tmp_path / "a.json")
    assert Transcript.load(tmp_path / "a.json") == aligned


def test_words_that_the_first_hearing_missed_are_found_by_the_second(tiny_model):
    deaf = {"rather cold-hearted": "", "rather cold hearted": "", "selfish": "zzz"}
    plain, again = (
        tiny_model.align(clip(3), SELFISH, language="en", replace=r) for r in ({}, deaf)
    )
    assert not again.warnings
    for one, other in zip(plain.segments[0].words, again.segments[0].words, strict=True):
        assert other.start < other.end == pytest.approx(one.end, abs=0.25)


def test_edited_json_keeps_its_segments_speakers_and_channels(tiny_model):
    segments = [
        Segment(start=50, end=51, text=f" {text}", channel=channel, speaker=name)
        for text, channel, name in [(YOUNG, 0, "Ana"), (AMIABLE, 1, "Ben")]
    ]
    sides = [join(silence(2), 2)[:80_000], join(5, silence(2))]
    audio = list(zip(*(side[:79_000] for side in sides), strict=True))
    result = tiny_model.align(
        np.array(audio), Transcript(text="", segments=segments, language="en"), language="en"
    )
    assert [(s.speaker, s.channel, s.text.strip()) for s in result.segments] == [
        ("Ben", 1, AMIABLE),
        ("Ana", 0, YOUNG),
    ]
    assert [s.start for s in result.segments] == pytest.approx([0.2, 2.2], abs=0.3)


def test_the_command_writes_subtitles_and_keeps_the_script(command, capsys):
    Path("a.txt").write_text(f"{YOUNG}\n{AMIABLE}\n", "utf-8-sig", newline="\r\n")
    Path("a.srt").write_text("mine")
    assert command("a.wav", "a.txt") == 0
    assert json.loads(Path("a.json").read_text())["text"] == f"{YOUNG}\n{AMIABLE}\n"
    cues = pysubs2.load("a.whisper-gpu.srt")
    assert [cue.plaintext.split() for cue in cues] == [YOUNG.split(), AMIABLE.split()]
    assert Path("a.srt").read_text() == "mine" and "warning" not in capsys.readouterr().err


def test_the_command_mends_subtitles_and_keeps_their_styling(command):
    late = pysubs2.SSAFile()
    late.styles["Sign"] = pysubs2.SSAStyle(fontname="Georgia")
    late.append(
        pysubs2.SSAEvent(11_200, 14_200, r"He might {\b1}even{\b0} have been made amiable.")
    )
    late.append(pysubs2.SSAEvent(7_200, 10_000, YOUNG))
    late.append(pysubs2.SSAEvent(10_000, 11_000, r"{\pos(1,2)}NORLAND", style="Sign"))
    late.save("a.ass")
    before = Path("a.ass").read_bytes()
    assert command("a.wav", "a.ass", "--overwrite") == 0
    mended = pysubs2.load("a.wav.ass")
    assert [(cue.text, cue.style) for cue in mended] == [(cue.text, cue.style) for cue in late]
    for old, new in zip(late, mended, strict=True):
        assert (new.start, new.end) == pytest.approx((old.start - 7000, old.end - 7000), abs=200)
    assert mended.styles["Sign"].fontname == "Georgia" and Path("a.ass").read_bytes() == before


def test_another_recordings_text_is_an_error(command, capsys):
    Path("b.txt").write_text("The lighthouse keeper counted forty gulls. Then he had breakfast.")
    assert command("a.wav", "b.txt") == 1
    assert "does not match the recording" in capsys.readouterr().err
    assert not list(Path().glob("*.srt"))


def test_silence_is_an_error(tiny_model):
    with pytest.raises(AlignmentError, match="no speech"):
        tiny_model.align(silence(3), YOUNG)


@pytest.mark.parametrize(
    "options", [{"task": "translate"}, {"mode": "sequential"}, {"split_channels": True}]
)
def test_options_that_cannot_work_are_refused(tiny_model, options):
    with pytest.raises(OptionError):
        tiny_model.align(clip(2), YOUNG, **options)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n***\n", "no words"),
        ("a\ncafé".encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\3\4\0\0word/document.xml", "not plain text"),
        (b'{"segments": [', "not valid JSON"),
    ],
)
def test_a_bad_script_gets_its_cause(tmp_path, data, cause):
    (tmp_path / "script").write_bytes(data)
    with pytest.raises(TranscriptError, match=cause):
        open_script(tmp_path / "script")


@pytest.mark.parametrize(
    ("named", "of_segment", "given", "expected"),
    [
        ("cy", None, {}, "cy"),
        ("cy", None, {"language": "en"}, "en"),
        ("cy", None, {"language": "auto"}, None),
        ("cy", "en", {}, None),
        ("xx", None, {}, None),
    ],
)
def test_a_transcript_is_heard_in_its_own_language(named, of_segment, given, expected):
    segments = [Segment(start=0, end=1, text="Bore da", language=of_segment)]
    script = open_script(Transcript(text="", segments=segments, language=named, duration=1))
    assert alignment_options(script, **given).language == expected


def test_a_script_warns_of_its_own_faults_and_not_of_an_earlier_run():
    saved = {"segments": [{"start": 2, "end": 1, "text": "Hello"}], "warnings": ["it was damaged"]}
    [warning] = open_script(json.dumps(saved)).transcript.warnings
    assert "damaged" not in warning


def test_a_name_of_a_file_is_not_taken_for_text():
    with pytest.raises(TranscriptError, match="No such file"):
        open_script("missing.txt")


def test_the_command_refuses_before_it_loads_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(model_flags, "load")
    Path("a.txt").write_text(YOUNG)
    assert main(["align", "a.txt"]) == 2
    assert main(["align", "gone.wav", "a.txt"]) == main(["align", "a.txt", "gone.txt"]) == 1
    assert capsys.readouterr().err.lower().count("no such file") == 2
