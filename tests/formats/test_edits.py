"""Edits to a saved transcript's text, words and times."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.saved import VERSION_1, cues_of, reading, segment, whole
from whisper_gpu import Segment, Transcript, Word
from whisper_gpu.formats import Layout, render

EACH_WORD = ("--max_words_per_line", "1", "--min_cue_duration", "0")
RELEASED = cues_of(VERSION_1 / "reading.srt")
WRONG, RIGHT, TIMES = "Cara lay back. He slept.", "Kara lay back. He slept.", [1, 1.4, 1.8, 9, 9.4]


def correct(data, places, old="Dashwood", new="Dashwoode-Smythe"):
    first = data["segments"][0]
    holders = {
        "top": [(data, "text")],
        "text": [(first, "text")],
        "words": [(word, "word") for word in first.get("words", [])],
    }
    for place in places.split():
        for holder, key in holders[place]:
            holder[key] = holder[key].replace(old, new)
    return data


@pytest.mark.parametrize(
    "places", ["top", "text", "words", "top text", "top words", "text words", "top text words"]
)
def test_a_correction_is_used_wherever_it_was_made(convert, places):
    result = convert(correct(reading(), places), *EACH_WORD)
    before = convert(reading(), *EACH_WORD)
    assert before.said == "" and "warning" not in result.said
    assert result.cues == [
        (start, end, text.replace("Dashwood", "Dashwoode-Smythe"))
        for start, end, text in before.cues
    ]


@pytest.mark.parametrize("place", ["top", "text"])
def test_a_correction_is_used_without_word_times(convert, place):
    data = reading()
    for each in data["segments"]:
        del each["words"]
    result = convert(correct(data, place))
    assert "Dashwoode-Smythe" in result.text and "warning" not in result.said


def test_corrections_in_different_places_are_all_used(convert):
    data = correct(reading(), "words")
    data["segments"][1]["text"] = " He was not an unkind young man."
    data["text"] = data["text"].replace("more respectable", "less fashionable")
    result = convert(data)
    assert all(new in result.text for new in ("Smythe", "unkind", "less fashionable"))
    assert "warning" not in result.said


@pytest.mark.parametrize(
    ("place", "old", "new"),
    [
        ("top", " And Mr.", " Mr."),
        ("top", "for them.", "for them"),
        ("top", "for them.", 'for them."'),
        ("words", " them.", ' them."'),
        ("words", " them.", " them"),
    ],
)
def test_a_correction_at_an_end_of_a_segment_is_used(convert, place, old, new):
    result = convert(correct(reading(), place, old, new))
    assert result.text == convert(correct(reading(), "text", old, new)).text
    assert result.text != convert(reading()).text and "warning" not in result.said


def test_an_emptied_top_level_text_deletes_nothing(convert):
    assert convert(reading() | {"text": ""}).cues == RELEASED


def test_a_word_typed_again_without_its_space(convert):
    assert "John Smith had" in convert(correct(reading(), "words", " Dashwood", "Smith")).text


def test_of_two_corrections_to_one_segment_its_text_wins(convert):
    result = convert(correct(correct(reading(), "words", new="Smith"), "text", new="Robinson"))
    assert "Robinson" in result.text
    assert 'not used from the words: "Smith" for "Robinson" at 00:00.120' in result.said


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (whole(segment(WRONG, TIMES), text=f" {RIGHT}"), "top-level text"),
        (whole(segment(RIGHT, TIMES) | {"text": f" {WRONG}"}), "words"),
    ],
)
def test_without_scores_a_copy_that_differs_is_quoted(convert, data, place):
    result = convert(data)
    assert result.text == WRONG
    assert "warning" in result.said and f'not used from the {place}: "Kara" for' in result.said


def test_a_correction_that_leaves_the_checksum_alone_is_never_undone(convert):
    for places in ("text", "top text", "text words"):
        assert "John Dashwoor" in convert(correct(reading(), places, new="Dashwoor")).text
    for place in ("top", "words"):
        assert (
            '"Dashwoor" for "Dashwood"' in convert(correct(reading(), place, new="Dashwoor")).said
        )


@pytest.mark.parametrize("gone", [slice(0, 1), slice(0, 3), slice(3, 7), slice(5, 6), slice(6, 7)])
def test_deleted_segments_stay_deleted(convert, gone):
    data = reading()
    del data["segments"][gone]
    assert convert(data).text.split() == whole(*data["segments"])["text"].split()


def test_a_segment_split_in_two_with_all_its_words_in_both(convert):
    data = reading()
    first = data["segments"][3]
    second = copy.deepcopy(first)
    first |= {"text": " Had he married a more amiable woman,", "end": 22.4}
    second |= {"text": second["text"].removeprefix(first["text"]), "start": 22.68}
    data["segments"].insert(4, second)
    assert convert(data).cues == RELEASED


def test_two_segments_joined_without_the_words_of_the_second(convert):
    data = reading()
    second = data["segments"].pop(2)
    data["segments"][1]["text"] += second["text"]
    data["segments"][1]["end"] = second["end"]
    result = convert(data)
    assert result.text.split() == data["text"].split()
    assert result.cues[2] == RELEASED[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (RIGHT, [(1, 2.2, "Kara lay back."), (9, 9.8, "He slept.")]),
        ("Mary Ann lay back. He slept.", [(1, 2.2, "Mary Ann lay back."), (9, 9.8, "He slept.")]),
        ("Cara lay back, he slept!", [(1, 2.2, "Cara lay back,"), (9, 9.8, "he slept!")]),
        ("Lay back. He slept.", [(1.4, 2.2, "Lay back."), (9, 9.8, "He slept.")]),
        (
            "Cara lay back down. He slept.",
            [(1, 2.557, "Cara lay back down."), (9, 9.8, "He slept.")],
        ),
        ("Cara lay back. So he slept.", [(1, 2.2, "Cara lay back."), (8.857, 9.8, "So he slept.")]),
    ],
)
def test_the_other_words_keep_their_times(convert, text, expected):
    data = whole(segment(WRONG, TIMES) | {"text": f" {text}"})
    assert convert(data, "--min_cue_duration", "0").cues == expected


@pytest.mark.parametrize(
    "text", ["Kara legte sich hin. Er schlief.", "Cara " + "wept and " * 9 + "lay back."]
)
def test_a_rewritten_text_keeps_clear_of_the_pause(convert, text):
    result = convert(whole(segment(WRONG, TIMES) | {"text": f" {text}"}), "--min_cue_duration", "0")
    assert result.text == text
    assert all(end <= 2.2 or start >= 9 for start, end, _ in result.cues)


def test_a_corrected_character_keeps_the_times_in_a_script_without_spaces(convert):
    words = [("会議", 1, 2), ("です。", 2, 3), ("電車", 8, 9), ("です。", 9, 10)]
    timed = [{"word": word, "start": start, "end": end} for word, start, end in words]
    edited = {"start": 1, "end": 10, "text": "会議です。自転車です。", "words": timed}
    assert convert([edited]).cues == [(1, 3, "会議です。"), (8, 10, "自転車です。")]


def test_a_text_edited_in_python_keeps_its_times():
    transcript = Transcript.load(VERSION_1 / "reading.json")
    transcript.segments[0].text = transcript.segments[0].text.replace("Dashwood", "Dishwood")
    expected = (VERSION_1 / "reading.srt").read_text().replace("Dashwood", "Dishwood")
    assert render(transcript, ["srt"], Layout())["srt"] == expected


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (6, 14.8, [(6, 7.2), (14, 14.8)]),
        (0.8, 9.6, [(0.8, 2), (8.8, 9.6)]),
        (2, 19.6, [(2, 4.4), (18, 19.6)]),
        (1, 11, [(1, 2.2), (9, 11)]),
        (0.5, 10, [(0.5, 2.2), (9, 10)]),
        (1, 5.4, [(1, 1.6), (5, 5.4)]),
    ],
)
@pytest.mark.parametrize("text", [WRONG, RIGHT])
def test_cues_follow_a_segments_start_and_end(convert, start, end, expected, text):
    data = whole(segment(WRONG, TIMES) | {"start": start, "end": end, "text": f" {text}"})
    result = convert(data, "--min_cue_duration", "0")
    assert [cue[:2] for cue in result.cues] == expected
    assert "words were moved" in result.said


@pytest.mark.parametrize("stated", [{}, {"duration": 10}])
def test_a_last_cue_starts_with_its_words_where_the_recordings_end_is_unknown(convert, stated):
    data = whole(segment(WRONG, TIMES) | {"start": 6, "end": 14.8}, **stated)
    assert [cue[:2] for cue in convert(data).cues] == [(6, 7.2), (14, 15)]


def test_cues_follow_a_words_times(convert):
    data = whole(segment(WRONG, TIMES))
    data["segments"][0]["words"][3]["start"] = 8
    result = convert(data)
    assert (result.cues[1], result.said) == ((8, 9.8, "He slept."), "")


def test_overlapping_segments_are_each_shown_while_they_are_spoken(convert):
    long = segment("I was telling you about the long journey home.", range(1, 10))
    short = segment("Yes, so you said before.", range(3, 8))
    both = convert(whole(long, short, duration=20)).cues
    assert (3, 7.4, "Yes, so you said before.") in both
    assert both == sorted(convert([long]).cues + convert([short]).cues)


def test_a_slight_overlap_does_not_stack_cues(convert):
    first = {"start": 0, "end": 4.2, "text": " The boats had already gone out to sea that day."}
    second = {"start": 4, "end": 8, "text": " Nobody could tell us when they would be back."}
    assert [cue[:2] for cue in convert([first, second]).cues] == [(0, 4.2), (4.2, 8)]


PIECES = st.sampled_from(
    [" no", " no", " yes,", " ?", "\u00a0", "\u3000", "字", "'s", " ", "\n", ""]
)
SPANS = st.tuples(st.floats(0, 30), st.floats(0, 30))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.tuples(PIECES, SPANS), max_size=8), st.lists(PIECES, max_size=40), SPANS)
def test_any_edit_shows_the_whole_text(words, pieces, span):
    timed, text = [Word(word, *sorted(times), 1) for word, times in words], "".join(pieces)
    edited = Segment(start=min(span), end=max(span), text=text, words=timed)
    transcript = Transcript(text=text, segments=[edited], language="en", duration=30)
    lines = render(transcript, ["vtt"], Layout())["vtt"].split("\n")[1:]
    shown = "".join(line for line in lines if "-->" not in line)
    assert "".join(shown.split()) == "".join(text.split())
