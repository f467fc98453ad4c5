import pytest

from whisper_gpu.results import Segment, Word
from whisper_gpu.transcription.window.seams import without_doubles


def segment(text, start, seek):
    words = [Word(f" {w}", start + i, start + i + 1, 1) for i, w in enumerate(text.split())]
    return Segment(seek=seek, text=text, tokens=[], words=words, start=start, end=words[-1].end)


def joined(first, second, pause=0.0, seek=100):
    before = segment(first, 0, 0)
    after = segment(second, before.end + pause, seek)
    segments = without_doubles([before, after], None)
    assert segments[1:] == without_doubles([after], before)
    for each in segments:
        assert each.text == "".join(word.word for word in each.words)
        assert each.start == each.words[0].start
    return "".join(each.text for each in segments)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (" It is about the", " The design of it.", " It is about the design of it."),
        (" We saw that it was", " it was, in fact, so.", " We saw that it was in fact, so."),
        (" Es war schön.", " Schön.", " Es war schön."),
        (" It was", " not so.", " It was not so."),
        (" I said no.", " No, that is wrong.", " I said no. That is wrong."),
        (" 我们去学校", " 学校 很大", " 我们去学校 很大"),
    ],
)
def test_words_that_both_windows_heard_are_written_once(first, second, expected):
    assert joined(first, second) == expected


@pytest.mark.parametrize(
    ("first", "second", "how"),
    [
        (" Two, zero,", " zero, five.", {"pause": 0.5}),
        (" Two, zero,", " zero, five.", {"seek": 0}),
        (" Two, zero, zero,", " zero, five.", {}),
        (" Thank you.", " Thank you.", {}),
    ],
)
def test_words_that_were_said_again_stay(first, second, how):
    assert joined(first, second, **how) == first + second


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (" I got it", " It's fine."),
        (" It is about 3", " 3.5 million."),
        (" It went well", " We'll see."),
        (" It went well", " well-known people came."),
        (" यह राम का", " किताब है"),
        (" 行きました。", " たとえば"),
    ],
)
def test_a_part_of_a_word_is_no_double(first, second):
    assert joined(first, second) == first + second
