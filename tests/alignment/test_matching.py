"""Scripts against made-up hearings, with no model."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_gpu import Segment, Word
from whisper_gpu.alignment import placing
from whisper_gpu.alignment.retiming import retime
from whisper_gpu.alignment.script import heard_words, split_words, spoken_letters


def sentences(count, seed=0):
    chance = random.Random(seed)

    def word():
        return "".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 8)))

    return [f"The {' '.join(word() for _ in range(9))}." for _ in range(count)]


def hearing(said):
    """Sentence n starts at 5 n seconds, and a word takes 0.4 s."""
    return heard_words(
        Word(f" {word}", 5 * n + 0.4 * i, 5 * n + 0.4 * (i + 1), 0.9)
        for n, sentence in enumerate(said)
        for i, word in enumerate(sentence.split())
    )


def placed(script, heard):
    words = [split_words(f" {sentence}", "en") for sentence in script]
    placing.place_words([word for own in words for word in own], heard)
    return words


def starts(words):
    return [own[0].start if any(word.is_spoken for word in own) else None for own in words]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(st.sampled_from("aé漢の1 \n\r\t\xa0.«»(—♪ั\u0301") | st.characters(), max_size=30))
def test_words_spell_the_text_character_for_character(text):
    words = split_words(text, None)
    assert "".join(word.text for word in words) == (text if spoken_letters(text) else "")
    assert all(word.key for word in words)


@pytest.mark.parametrize(
    ("one", "other"),
    [("後來說", "后来说"), ("ネコ", "ねこ"), ("Добар дан!", "dobar dan"), ("E\u0301té", "été")],
)
def test_spellings_of_one_sound_agree(one, other):
    assert spoken_letters(one) == spoken_letters(other) != ""


def test_one_difference_does_not_disturb_the_rest():
    said, foreign = sentences(60), sentences(400, seed=1)
    script = [*foreign[:150], *said[:10], foreign[150], *said[11:20], *said[45:], *foreign[151:]]
    heard = hearing(said)
    for word in heard[3::7]:
        word.key = word.key[:-1] + "x"
    words = placed(script, heard)
    assert starts(words) == [5 * said.index(each) if each in said else None for each in script]

    every = [word for own in words for word in own]
    placing.put_in_order(every, 300)
    unscripted = placing.find_unscripted(every, heard, None)
    assert [(each.start, each.end) for each in unscripted] == [(50, 54), (100, 224)]


def test_a_refrain_is_placed_each_time():
    verses, [refrain] = sentences(6), sentences(1, seed=1)
    song = [line for verse in verses for line in (verse, refrain, refrain)] * 2
    assert starts(placed(song, hearing(song))) == [5 * n for n in range(len(song))]


@pytest.mark.parametrize("seed", range(8))
def test_a_missing_line_is_not_filled_with_the_phrases_that_other_lines_share(seed):
    chance = random.Random(seed)
    moves = ["turn to the left", "step to the right", "clap your hands", "jump up and down"]
    said = [f"{own[:8]} {' '.join(chance.choices(moves, k=2))}." for own in sentences(12, seed)]
    heard = hearing(said)
    for word in heard[5::11]:
        word.key = "x" + word.key[1:]
    kept = [0, 1, 2, 3, 6, 7, 8, 10, 11]
    for n, own in zip(kept, placed([said[n] for n in kept], heard), strict=True):
        assert all(5 * n <= word.start < 5 * (n + 1) for word in own)


def test_text_that_only_repeats_is_placed_however_long_it_is():
    chant = sentences(2) * 100
    heard = hearing(chant)
    del heard[7::10]
    assert starts(placed(chant, heard)) == [5 * n for n in range(len(chant))]


def test_numbers_may_be_spelled_out_and_words_divided_otherwise():
    [words] = placed(
        ["Late in 1851 they went in to the harbour office."],
        hearing(["Late in eighteen fifty one they went into the harbor office."]),
    )
    times = {word.text.strip(): (round(word.start, 2), round(word.end, 2)) for word in words}
    assert (times["1851"], times["to"], times["harbour"]) == ((0.8, 2), (3, 3.2), (3.6, 4))


def retimed(script, times, said):
    cues = [Segment(start=a, end=b, text=text) for text, (a, b) in zip(script, times, strict=True)]
    note = retime(cues, placed(script, hearing(said)), 5 * len(said))
    return [(cue.start, cue.end) for cue in cues], note


@pytest.mark.parametrize("rate", [1, 25 / 23.976, 23.976 / 25])
def test_subtitles_follow_a_shift_a_drift_and_cuts(rate):
    film, extra = sentences(60), sentences(4, seed=1)
    said = [*film[:20], *film[32:45], *extra, *film[45:]]
    script = [*film[:5], "[door slams]", *film[6:]]
    times, note = retimed(
        script, [(7 + rate * 5 * n, 7 + rate * (5 * n + 4.5)) for n in range(60)], said
    )
    for sentence, span in zip(film, times, strict=True):
        start = 5 * said.index(sentence) if sentence in said else None
        assert span == pytest.approx(
            (100, 100) if start is None else (start, start + 4.5), abs=0.01
        )
    assert "-7.00 s" in note and "2 times" in note and ("stretched" in note) == (rate != 1)


def test_a_cue_that_is_wrong_by_itself_goes_to_its_words():
    said = sentences(12)
    times = [(5 * n, 5 * n + 4.916) for n in range(12)]
    wrong = [*times[:6], (32, 34.916), *times[7:]]
    mended, _ = retimed(said, wrong, said)
    assert mended == [
        pytest.approx(span) for span in [*times[:5], (25, 29.75), (30, 34), *times[7:]]
    ]


def test_a_single_cue_is_moved():
    said = sentences(1)
    assert retimed(said, [(60, 64.5)], said)[0] == [(0, 4.5)]
