import re

import pytest

from tests.transcription.material import assert_in_order, clip
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu import Segment, Transcript, Word
from whisper_gpu.options import Options
from whisper_gpu.transcription.spelling import Speller


def spoken(text, start=0):
    """A second for each word, or for each character of a text without spaces."""
    parts = re.findall(r" \S+", text) or text
    words = [Word(part, start + i, start + i + 1, 1) for i, part in enumerate(parts)]
    return Segment(start=start, end=words[-1].end, text=text, words=words)


def respelled(*segments, spoken_in="en", **options):
    result = Speller(Options.parse(**options)).respell(segments, spoken_in)
    assert all(s.text == "".join(word.word for word in s.words) for s in result)
    return result


@pytest.mark.parametrize(
    ("text", "pairs", "expected"),
    [
        (" Jon's and Jonas, Jon.", {"jon": "John"}, " John's and Jonas, John."),
        (" He won, I won't.", {"won": "one"}, " He one, I won't."),
        (" Tell us, US.", {"US": "U.S.A"}, " Tell us, U.S.A."),
        (
            " Gonna go. Gonna see Gonna",
            {"gonna": "going to"},
            " Going to go. Going to see going to",
        ),
        (" a b", {"a": "b", "b": "a"}, " b a"),
        (" new york times", {"new york": "NY", "new york times": "NYT"}, " NYT"),
        (" Jon Smith and Jon", {"Jon": "Jon Smith"}, " Jon Smith and Jon Smith"),
        (" So, um, yes um.", {"um": ""}, " So, yes."),
        (" Yes. Um. Um, it was, um.", {"um": ""}, " Yes. It was."),
        (" Um, gonna um.", {"um": "", "gonna": "going to"}, " Going to."),
        (" c++ 3.5 3", {"c++": r"\1 $&", "3": "three"}, r" \1 $& 3.5 three"),
        (" कम कमी", {"कम": "x"}, " x कमी"),
        ("马龙和反正东", {"反正东": "樊振东"}, "马龙和樊振东"),
    ],
)
def test_whole_words_are_replaced_once(text, pairs, expected):
    [segment] = respelled(spoken(text), replace=pairs)
    assert segment.text == expected


def test_words_keep_their_times():
    pairs = {"dash wood": "Dashwood", "alot": "aaa bbb", "miss is": "Mrs. X"}
    [segment] = respelled(spoken(" See dash wood, alot miss is now"), replace=pairs)
    assert [(word.word, word.start, word.end) for word in segment.words] == [
        (" See", 0, 1), (" Dashwood,", 1, 3), (" aaa", 3, 3.5), (" bbb", 3.5, 4),
        (" Mrs.", 4, 5), (" X", 5, 6), (" now", 6, 7),
    ]  # fmt: skip


def test_a_phrase_is_found_across_segments():
    segments = spoken(" Mr. Dash"), spoken(" wood left.", 2), spoken(" Um.", 4), spoken(" Yes.", 5)
    result = respelled(*segments, replace={"dash wood": "Dashwood", "um": ""})
    assert [(s.text, s.start, s.end) for s in result] == [
        (" Mr. Dashwood left.", 0, 4),
        (" Yes.", 5, 6),
    ]


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_replacing_changes_no_time(tiny_model, mode):
    options = {"language": "en", "beam_size": 1, "word_timestamps": True, "mode": mode}
    plain = tiny_model.transcribe(clip(2), **options)
    result = tiny_model.transcribe(clip(2), replace={"young": "old"}, **options)
    assert result.text == plain.text.replace("young", "old") != plain.text
    times = [[(w.start, w.end) for s in t.segments for w in s.words] for t in (plain, result)]
    assert times[0] == times[1]


def test_a_respelled_transcript_can_still_be_corrected_in_its_words(tiny_checkpoint, tmp_path):
    engine = ScriptedEngine(tiny_checkpoint, lambda w, _: w.says(0, " Ask Jon to come over.", 3))
    options = {"language": "en", "word_timestamps": True, "replace": {"Jon": "Jonathan"}}
    result = engine.transcribe(clip(2), **options)
    result.segments[0].words[0].word = " Invite"
    result.save(tmp_path / "a.json")
    assert Transcript.load(tmp_path / "a.json").text == " Invite Jonathan to come over."


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("zh", "頭髮和发展的软件看著里面"),
        ("zh-CN", "头发和发展的软件看着里面"),
        ("zh-TW", "頭髮和發展的軟件看著裡面"),
        ("zh-HK", "頭髮和發展的軟件看著裏面"),
    ],
)
def test_chinese_is_written_in_the_locales_script(tiny_checkpoint, language, expected):
    engine = ScriptedEngine(tiny_checkpoint, lambda w, _: w.says(0, "頭髮和发展的软件看著里面", 3))
    result = engine.transcribe(clip(2), language=language, word_timestamps=True)
    assert (result.text, result.language) == (expected, "zh")
    assert "".join(word.word for s in result.segments for word in s.words) == expected
    assert_in_order(result)


def test_japanese_keeps_its_characters():
    [segment] = respelled(spoken("東京の学校"), spoken_in="ja", chinese_script="simplified")
    assert segment.text == "東京の学校"
