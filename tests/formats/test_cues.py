"""The rules of a cue, checked on what independent parsers read back."""

import html
import io
import re
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_gpu import OptionError, Segment, Transcript, Word
from whisper_gpu.formats import Layout, render
from whisper_gpu.formats.text import width

ENGLISH = [" a", " the", " house,", " was", " Empty.", " extraordinarily", " so?", " R&D", " -"]
OTHER = ["漢", "字", "です", "。", "「あ", "」", " 한국어", "ที่", "เรา", " e\u0301te\u0301", " 😀"]


def transcript_of(*segments, duration=None):
    text = "".join(segment.text for segment in segments)
    duration = segments[-1].end + 5 if duration is None else duration
    return Transcript(text=text, segments=list(segments), language="en", duration=duration)


def timed(words):
    text = "".join(word.word for word in words)
    return Segment(start=words[0].start, end=words[-1].end, text=text, words=words)


def spoken(text, start=0.0, pace=0.3):
    words = enumerate(re.findall(r" ?\S+", " " + text))
    return timed([Word(word, start + i * pace, start + (i + 1) * pace, 1) for i, word in words])


def read_srt(transcript, **layout):
    """(start, end, text) with times in milliseconds."""
    cues = list(srt.parse(render(transcript, ["srt"], Layout.parse(**layout))["srt"]))
    assert [cue.index for cue in cues] == list(range(1, len(cues) + 1))
    return [
        (
            round(cue.start.total_seconds() * 1000),
            round(cue.end.total_seconds() * 1000),
            cue.content,
        )
        for cue in cues
    ]


def read_vtt(transcript, **layout):
    def time(stamp):
        return stamp.in_seconds() * 1000 + stamp.milliseconds

    cues = webvtt.from_buffer(
        io.StringIO(render(transcript, ["vtt"], Layout.parse(**layout))["vtt"])
    )
    return [(time(cue.start_time), time(cue.end_time), html.unescape(cue.text)) for cue in cues]


def texts(transcript, **layout):
    return [text for _, _, text in read_srt(transcript, **layout)]


@st.composite
def transcripts(draw):
    pauses = st.sampled_from([0, 0, 0, 0, 0.1, 0.5, 1.5, 20])
    lengths = st.sampled_from([0, 0.02, 0.2, 0.3, 0.6, 2, 9])
    word = st.tuples(st.sampled_from(ENGLISH + OTHER), pauses, lengths)
    segments, time = [], 0.0
    for parts in draw(st.lists(st.lists(word, min_size=1, max_size=30), min_size=1, max_size=4)):
        words = []
        for text, pause, length in parts:
            words.append(Word(text, round(time + pause, 2), round(time + pause + length, 2), 1))
            time = words[-1].end
        segments.append(timed(words))
        if draw(st.booleans()):
            segments[-1].words = None
    return transcript_of(*segments, duration=max(time + draw(pauses), 1))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    transcripts(),
    st.sampled_from([16, 32, 42]),
    st.integers(1, 3),
    st.sampled_from([(0, 2), (1, 7), (3, 3)]),
)
def test_cues_keep_every_rule(transcript, columns, lines, durations):
    shortest, longest = durations
    layout = {"max_line_width": columns, "max_line_count": lines}
    layout |= {"min_cue_duration": shortest, "max_cue_duration": longest}
    cues = read_srt(transcript, **layout)

    assert read_vtt(transcript, **layout) == cues
    assert "".join("".join(text.split()) for *_, text in cues) == "".join(transcript.text.split())
    next_starts = [start for start, *_ in cues[1:]] + [round(transcript.duration * 1000)]
    for (start, end, text), limit in zip(cues, next_starts, strict=True):
        assert 0 <= start < end <= limit
        assert end - start <= longest * 1000
        assert end - start >= shortest * 1000 or limit - end <= 1
        assert len(text.split("\n")) <= lines
        for line in text.split("\n"):
            assert width(line) <= columns or len(re.findall(r"\w+", line)) <= 1


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text(max_size=30), st.floats(0, 50), st.floats(0, 9)), max_size=5))
def test_any_text_at_any_times_can_be_read_back(parts):
    segments = [
        Segment(start=start, end=start + length, text=text) for text, start, length in parts
    ]
    segments.sort(key=lambda segment: (segment.start, segment.end))
    transcript = transcript_of(*segments, duration=60)
    for highlight in (False, True):
        cues = read_srt(transcript, highlight_words=highlight)
        times = [cue[:2] for cue in cues]
        assert times == [cue[:2] for cue in read_vtt(transcript, highlight_words=highlight)]
        assert all(start < end for start, end in times)
        spoken = sorted((segment.start, segment.end) for segment in segments)
        if all(first[1] <= second[0] for first, second in pairwise(spoken)):
            assert all(first[1] <= second[0] for first, second in pairwise(times))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0, 0, 0.3, 1.2, 15]), min_size=2, max_size=40))
def test_no_cue_hangs_over_silence(pauses):
    words, time = [], 0
    for pause in pauses:
        words.append(Word(" word", time + pause, time + pause + 0.3, 1))
        time = words[-1].end
    for start, end, text in read_srt(transcript_of(timed(words))):
        its, words = words[: len(text.split())], words[len(text.split()) :]
        assert start == round(its[0].start * 1000)
        assert end == max(round(its[-1].end * 1000), min(end, start + 1000))
        assert all(later.start - earlier.end < 1 for earlier, later in pairwise(its))


def assert_paced(cues, end, cps, gap, longest=7000):
    edges = [(0, 0), *(cue[:2] for cue in cues), (end, end)]
    for (_, before), (start, stop, text), (after, _) in zip(edges, cues, edges[2:], strict=False):
        assert after in (stop, end) or after - stop >= gap
        if 1000 * len(text) / (stop - start) > cps and stop - start < longest:
            assert (before == start or start - before < gap + 10) and after - stop <= gap + 10


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(ENGLISH),
            st.sampled_from([0, 0, 0, 0.02, 0.05, 0.08, 0.1, 0.3, 1.1, 4]),
            st.sampled_from([0.05, 0.1, 0.2, 0.4, 1.7]),
        ),
        min_size=1,
        max_size=50,
    ),
    st.sampled_from([{}, {"max_cps": 12}, {"min_gap": 3, "fps": 25}, {"max_cue_duration": 2}]),
)
def test_cues_take_the_free_time_that_they_need_and_never_flicker(parts, layout):
    words, time = [], 0
    for text, pause, length in parts:
        words.append(Word(text, round(time + pause, 2), round(time + pause + length, 2), 1))
        time = words[-1].end
    transcript = transcript_of(timed(words), duration=round(time + 0.5, 2))
    cues = read_srt(transcript, **layout)
    assert " ".join(text for *_, text in cues).split() == transcript.text.split()
    gap = 1000 * layout.get("min_gap", 2) / layout.get("fps", 24)
    longest = 1000 * layout.get("max_cue_duration", 7)
    assert_paced(cues, round(transcript.duration * 1000), layout.get("max_cps", 20), gap, longest)


def test_a_fast_cue_stays_longer_before_it_comes_on_early():
    fast = spoken("Nobody could possibly read this so soon.", start=5, pace=0.1)  # 40 characters
    assert read_srt(transcript_of(fast))[0][:2] == (5000, 7000)
    assert read_srt(transcript_of(fast, duration=6.5))[0][:2] == (4500, 6500)
    assert read_srt(transcript_of(fast), max_cps=None)[0][:2] == (5000, 6000)


def test_cues_that_cannot_be_read_in_time_are_counted():
    remarks = []
    transcript = transcript_of(spoken("word " * 17, pace=0.1), duration=1.7)
    render(transcript, ["srt", "vtt"], Layout(), "", remarks.append)
    render(transcript_of(spoken("All is well.")), ["srt"], Layout(), "", remarks.append)
    assert len(remarks) == 1 and re.match(r"2 of 2 cues .*: 2 too fast", remarks[0])


@pytest.mark.parametrize(
    ("piece", "characters", "cps"), [("今天", 16, 9), ("日の", 13, 4), ("한국어 ", 16, 12)]
)
def test_chinese_japanese_and_korean_have_their_own_limits(piece, characters, cps):
    long = transcript_of(Segment(start=0, end=6, text=piece * (38 // len(piece))))

    def widest(**layout):
        return max(map(width, "\n".join(texts(long, **layout)).split("\n")))

    assert widest() <= 2 * characters < widest(max_line_width=42)
    short = transcript_of(Segment(start=0, end=0.5, text=piece.strip() * 6))
    [(start, end, text)] = read_srt(short)
    assert end - start == pytest.approx(1000 * len(text) / cps, abs=10)
    assert read_srt(short, max_cps=20)[0][1] == 1000


def test_a_translation_from_japanese_has_the_limits_of_its_own_script():
    transcript = transcript_of(spoken("We walked down to the harbour at dawn."))
    transcript.language = "ja"
    assert read_srt(transcript) == [(0, 2400, "We walked down to the harbour at dawn.")]


def test_breaks_follow_punctuation():
    text = (
        "We walked down to the harbour at dawn. The boats had already gone out to sea, "
        "and nobody could tell us when they would be back."
    )
    assert texts(transcript_of(spoken(text))) == [
        "We walked down to the harbour at dawn.",
        "The boats had already gone out to sea,",
        "and nobody could tell us\nwhen they would be back.",
    ]


def test_breaks_follow_a_short_pause():
    transcript = transcript_of(timed(spoken("word " * 8).words + spoken("next " * 12, 2.9).words))
    assert [text.split() for text in texts(transcript)] == [["word"] * 8, ["next"] * 12]


@pytest.mark.parametrize(
    ("language", "name"),
    [("en", "U.S. Department"), ("en", "J. Blige"), ("en", "Mr. Brown"), ("de", "3. Oktober")],
)
@pytest.mark.parametrize("hesitation", [0, 0.5])
def test_no_cue_ends_inside_a_name(language, name, hesitation):
    first, second = name.split()
    before = spoken("word " * 9 + first)
    after = spoken(second + " word" * 9, before.end + hesitation)
    transcript = transcript_of(before, after)
    transcript.language = language
    cues = texts(transcript)
    assert len(cues) > 1 and any(name in " ".join(cue.split()) for cue in cues)


@pytest.mark.parametrize("end", ["No. Peter", "1984. Peter", "U.S. They"])
def test_a_cue_ends_with_a_sentence_that_looks_abbreviated(end):
    first, second = texts(transcript_of(spoken("word " * 6 + end + " word" * 12)))
    assert [first.split()[-1], second.split()[0]] == end.split()


def test_a_title_does_not_end_a_sentence():
    assert texts(transcript_of(spoken("They had asked Mr. Dashwood to come.", pace=0.6))) == [
        "They had asked Mr. Dashwood to come."
    ]


def test_wide_characters_count_double_and_marks_stay_attached():
    segment = Segment(
        start=0, end=6, text="今日は天気がいいので、「公園」まで散歩に行きましょう。" * 2
    )
    lines = "\n".join(texts(transcript_of(segment), max_line_width=12)).split("\n")
    assert max(map(len, lines)) <= 6
    assert not any(line[0] in "、。」ょ" or line[-1] == "「" for line in lines)


def test_japanese_breaks_after_a_particle():
    segment = Segment(start=0, end=5, text="宇宙にある人工衛星は電波を受信して地上に中継します")
    assert texts(transcript_of(segment), max_line_width=30) == [
        "宇宙にある人工衛星は電波を\n受信して地上に中継します"
    ]


def test_a_full_cue_is_split_rather_than_wrapped_after_an_article():
    text = "He slipped from the bed and went to the door, opened it slightly and listened."
    assert texts(transcript_of(spoken(text))) == [
        "He slipped from the bed\nand went to the door,",
        "opened it slightly and listened.",
    ]


def test_a_word_wider_than_a_line_is_kept_whole():
    cues = texts(
        transcript_of(spoken("so extraordinarily odd")), max_line_width=8, max_line_count=1
    )
    assert cues == ["so", "extraordinarily", "odd"]


def test_french_punctuation_stays_with_its_word():
    cues = texts(transcript_of(spoken("Il dit « bonjour » ? Oui !")), max_words_per_line=1)
    assert cues == ["Il", "dit", "« bonjour » ?", "Oui !"]


def test_limits_can_be_lifted():
    text = "word " * 20
    assert texts(transcript_of(spoken(text)), max_line_width=None) == [text.strip()]


def test_edited_text_wins_over_its_old_words():
    segment = spoken("Hello their", start=2, pace=1)
    segment.text = " Hello there, friend"
    assert read_srt(transcript_of(segment)) == [(2000, 4000, "Hello there, friend")]


def test_the_last_cue_comes_on_early_rather_than_outlast_the_recording():
    assert read_srt(transcript_of(spoken("Bye.", 4.7), duration=5)) == [(4000, 5000, "Bye.")]


def test_highlighting_underlines_each_word_in_turn():
    words = [Word(" a<b", 1, 1.2, 1), Word(" c", 1.3, 1.5, 1)]
    vtt = render(transcript_of(timed(words)), ["vtt"], Layout(highlight_words=True))["vtt"]
    assert vtt.split("\n\n")[1:-1] == [
        "00:01.000 --> 00:01.200\n<u>a&lt;b</u> c",
        "00:01.200 --> 00:01.300\na&lt;b c",
        "00:01.300 --> 00:01.500\na&lt;b <u>c</u>",
        "00:01.500 --> 00:02.000\na&lt;b c",
    ]


def test_text_stays_text():
    text = "<i>x</i> & y < z {\\an8}\n\n2\n00:00:09,000 --> 00:00:10,000"
    transcript = transcript_of(Segment(start=3600, end=3604, text=text))
    ((start, _, from_vtt),) = read_vtt(transcript)
    ((_, _, from_srt),) = read_srt(transcript)
    assert start == 3_600_000
    assert from_vtt.split() == from_srt.replace("\u2060", "").split() == text.split()
    assert not re.search(r"<i>|-->|\{\\", from_srt)


@pytest.mark.parametrize(
    "layout",
    [
        {"max_line_width": 0},
        {"max_line_count": 1.5},
        {"max_cue_duration": float("nan")},
        {"min_cue_duration": 8},
        {"highlight_words": "False"},
        {"line_width": 30},
    ],
)
def test_a_wrong_limit_is_named(layout):
    with pytest.raises(OptionError, match=next(iter(layout))):
        Layout.parse(**layout)
