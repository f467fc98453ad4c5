"""Saved JSON: our own, other programs', and as editors save it."""

import json

import numpy as np
import pytest

from tests.formats.saved import VERSION_1, cues_of, reading, segment, whole
from whisper_gpu import Transcript, TranscriptError
from whisper_gpu.formats import Layout, render
from whisper_gpu_cli.main import main

SPOKEN = segment("Kara lay back. He slept.", [1, 1.4, 1.8, 9, 9.4])
CUES = [(1, 2.2, "Kara lay back."), (9, 10, "He slept.")]


@pytest.mark.parametrize("name", ["reading.json", "call.json"])
def test_version_1_opens_whole(name):
    transcript = Transcript.load(VERSION_1 / name)
    assert render(transcript, ["json"], Layout())["json"] == (VERSION_1 / name).read_text()


def test_version_1_gives_the_subtitles_that_were_written_with_it():
    subtitles = render(Transcript.load(VERSION_1 / "reading.json"), ["srt"], Layout())["srt"]
    assert subtitles == (VERSION_1 / "reading.srt").read_text()


def test_a_cluster_row_of_version_1_opens_whole():
    row = json.loads((VERSION_1 / "row.jsonl").read_text())
    assert Transcript.from_dict(row) == Transcript.load(VERSION_1 / "call.json")


INDENTED = json.dumps(reading(), indent="\t")


@pytest.mark.parametrize(
    "saved",
    [
        *(INDENTED.replace("\n", "\r\n").encode(code) for code in ("utf-8-sig", "utf-16")),
        INDENTED.encode("utf-16-be"),
        json.dumps(reading(), sort_keys=True).encode(),
        INDENTED.replace("}\n", "},\n").encode(),
        INDENTED.replace("Dashwood had then", "Dashwood had\nthen").encode(),
        INDENTED.replace('"start": 8.9', '"start": "8.9"').encode(),
    ],
    ids=["bom", "utf-16", "no bom", "sorted", "last comma", "line break", "quoted time"],
)
def test_as_editors_save_it(convert, saved):
    assert convert(saved) == (0, "", cues_of(VERSION_1 / "reading.srt"))


def test_a_comma_in_the_text_is_kept(convert):
    assert convert([{"start": 0, "end": 2, "text": ' "a\\",] b,}'}]).text == '"a\\",] b,}'


def one(end="2", text='" Hi"'):
    return f'{{"segments": [{{"start": 0, "end": {end}, "text": {text}}}]}}'


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (one(end="1" + "0" * 400).encode(), "segments[0].end: number out of range"),
        (one(end="9" * 5000).encode(), "5000 digits"),
        (one(end="1e999").encode(), "segments[0].end: expected float <"),
        (one(end="NaN").encode(), "segments[0].end: expected float"),
        (one(end="-1").encode(), "segments[0].end: expected float >= 0"),
        (one(end='"0:02"').encode(), "segments[0].end: expected float, got str"),
        (one(text='" café"').encode("cp1252"), "not UTF-8"),
        (one().encode("utf-16")[:-1], "not UTF-8"),
        (one(text='" say "hi" now"').encode(), '" say "hi" now"'),
        (one(text="“ Hi”").encode(), "“ Hi”"),
        (one(text='" Hi", "text": " Ho"').encode(), "the key 'text' twice"),
        (one()[:-9].encode(), "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"", "not valid JSON"),
        (b'"text"', "is this a Whisper result?"),
        (b'{"name": "a-package"}', "missing required field segments"),
        (b'{"schema_version": 2, "turns": []}', "upgrade"),
        (b'{"segments": [], "duration": Infinity}', "duration"),
        (b'{"transcription": [{"text": " Hi"}]}', "transcription[0]: object missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_the_others_go_on(tmp_path, capsys, saved, cause):
    (tmp_path / "bad.json").write_bytes(saved)
    (tmp_path / "good.json").write_text(json.dumps([SPOKEN]))
    files = [str(tmp_path / name) for name in ("bad.json", "good.json")]
    assert main(["convert", *files, "-o", str(tmp_path)]) == 1
    error, summary = capsys.readouterr().err.splitlines()
    assert "bad.json: " in error and cause in error and "--debug" not in error
    assert summary == "1 of 2 files failed"
    assert cues_of(tmp_path / "good.srt") == CUES


@pytest.mark.parametrize(
    "words",
    [
        [" Vraiment", "\u00a0?", " Oui."],
        ["はい", "\u3000そう", "です"],
        ["\u3000", "\u3000はい", "です\u3000"],
        [" Quoi\u202f", "?", "\u2003Non."],
    ],
)
def test_words_that_start_or_end_with_an_unusual_space(convert, words):
    timed = [{"word": word, "start": i, "end": i + 1} for i, word in enumerate(words)]
    result = convert([{"start": 0, "end": 3, "text": "".join(words), "words": timed}])
    assert (result.said, result.text, result.cues[-1][1]) == ("", "".join(words).strip(), 3)


def test_a_segment_that_ends_before_it_starts(convert):
    result = convert(whole(SPOKEN, {"start": 12.2, "end": 12.0, "text": " Then he woke."}))
    start, end, text = result.cues[-1]
    assert text == "Then he woke." and (start, end) == (12.2, 13.2)
    assert "the segment at 00:12.200 ends before it starts" in result.said


def test_a_result_of_openai_whisper_that_is_still_in_memory():
    word = {
        "word": " Hi",
        "start": np.float64(1),
        "end": np.float64(2),
        "probability": np.float32(1),
    }
    data = whole({"start": word["start"], "end": word["end"], "text": " Hi", "words": [word]})
    transcript = Transcript.from_dict(data | {"added": object()})
    assert transcript.segments[0].words[0].to_dict() == word
    with pytest.raises(TranscriptError, match=r"segments\[0\].end"):
        Transcript.from_dict(whole({"start": 0, "end": np.nan, "text": ""}))


def test_faster_whispers_segments(convert):
    scores = {"avg_logprob": -0.2, "compression_ratio": 0.8, "no_speech_prob": 0.0}
    as_dict = {"id": 1, "seek": 0, "tokens": [1], **scores, **SPOKEN, "temperature": None}
    rows = [[w["start"], w["end"], w["word"], w["probability"]] for w in SPOKEN["words"]]
    as_row = [1, 0, 1, 9.8, SPOKEN["text"], [1], 0.0, *scores.values(), rows]
    for saved in (as_dict, as_dict | {"words": rows}, as_row):
        assert convert([saved]) == (0, "", CUES)
    assert convert([]) == (0, "", [])


@pytest.mark.parametrize("missing", [{}, {"start": float("nan"), "end": float("nan")}])
def test_whisperx_with_numbers_that_have_no_times(convert, missing):
    def timed(word, start, end):
        return {"word": word, "start": start, "end": end, "score": 0.9, "speaker": "SPEAKER_00"}

    first = [timed("Chapter", 1, 2), {"word": "12", **missing}]
    second = [timed("In", 5, 6), {"word": "1811", **missing}, timed("too.", 8, 9)]
    segments = [
        {"start": 1, "end": 3, "text": " Chapter 12", "words": first},
        {"start": 5, "end": 9, "text": "In 1811 too.", "words": second},
    ]
    saved = {"segments": segments, "word_segments": first + second, "language": "en"}
    assert convert(saved, "--max_words_per_line", "1") == (
        0,
        "",
        [(1, 2, "Chapter"), (2, 3, "12"), (5, 6, "In"), (6, 8, "1811"), (8, 9, "too.")],
    )
    saved["word_segments"][0] = timed("Part", 1, 2)
    assert "word_segments differs" in convert(saved).said


def cpp(start, end, text, **more):
    stamps = {"from": f"00:00:{start:02},000", "to": f"00:00:{end:02},000"}
    offsets = {"from": start * 1000, "to": end * 1000}
    return {"timestamps": stamps, "offsets": offsets, "text": text, **more}


def saved_by_cpp(*segments):
    data = {"model": {"type": "tiny"}, "result": {"language": "ja"}, "transcription": segments}
    return json.dumps(data, ensure_ascii=False).encode(errors="surrogateescape")


def test_whisper_cpp(convert):
    assert convert(saved_by_cpp(cpp(1, 3, " Kara lay back."))).cues == [(1, 3, "Kara lay back.")]
    retimed = cpp(1, 3, " Hi") | {"timestamps": cpp(2, 4, "")["timestamps"]}
    assert "timestamps and offsets differ" in convert(saved_by_cpp(retimed)).said


def test_whisper_cpp_with_tokens_that_split_a_character(convert):
    half, rest = (part.decode(errors="surrogateescape") for part in (b"\xe8\xad", b"\xb0"))
    tokens = [
        cpp(1, 1, "[_BEG_]", id=50364),
        *(cpp(*token, id=7, p=0.5) for token in [(1, 2, "会"), (2, 2, half), (2, 3, rest)]),
        *(cpp(*token, id=7, p=0.5) for token in [(7, 8, " O"), (8, 9, "K")]),
        cpp(9, 9, "[_TT_450]", id=50814),
    ]
    full = saved_by_cpp(cpp(1, 9, "会議 OK", tokens=tokens))
    assert convert(full) == (0, "", [(1, 3, "会議"), (7, 9, "OK")])
    assert convert(saved_by_cpp(cpp(1, 2, "会" + half), cpp(2, 3, rest))).text == "会議"
