"""Our own prompts, on an engine that claims turbo's mel bins where a test needs them."""

import dataclasses

import pytest

from tests.transcription.material import assert_in_order, clip, join
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.results import Segment
from whisper_gpu.transcription.window.steering import OPENING, without_hesitations

SPEECH = join(1, 3)  # 12.4 s
REST = " He had then leisure to consider how much there might prudently be in his power to do."
BARE = REST.lower().rstrip(".")


@pytest.fixture
def run(tiny_checkpoint):
    """`answers` are the attempts' texts, in turn. Returns the transcript and their prompts."""

    def transcribe(*answers, audio=SPEECH, n_mels=128, **options):
        texts = iter(answers)
        engine = ScriptedEngine(tiny_checkpoint, lambda w, _: w.says(0, next(texts), w.seconds))
        engine.config = dataclasses.replace(engine.config, n_mels=n_mels)
        transcript = engine.transcribe(audio, **{"language": "en"} | options)
        assert_in_order(transcript)
        tokenizer = engine.tokenizer
        prompts = [[t for t in search.prompt if t < tokenizer.eot] for search in engine.searches]
        return transcript, list(map(tokenizer.decode, prompts))

    return transcribe


@pytest.mark.parametrize(
    ("options", "prompt"),
    [
        ({}, OPENING),
        ({"language": "de"}, ""),
        ({"audio": clip(1)}, ""),
        ({"n_mels": 80}, ""),
        ({"initial_prompt": "Norland"}, " Norland"),
    ],
)
def test_only_long_english_speech_gets_the_opening(run, options, prompt):
    assert run(REST * 2, **options)[1] == [prompt]


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        (" Um, it was late.", " It was late."),
        (" It was, uh, um, late.", " It was late."),
        (" It was, um. Uh... Late.", " It was. Late."),
        (" Yes. Um. Um, uh, no.", " Yes. No."),
        (" It was uh late, uh?", " It was late?"),
        (" Uh... uh... yes.", " Yes."),
        (" Yes. um. No, Um, no.", " Yes. No no."),
        (" um. Um… iPhones sell.", " iPhones sell."),
        (" It was, um... uh, Ohio.", " It was Ohio."),
        (' He said, "I am, um."', ' He said, "I am."'),
        (" Um, a um.", " A."),
        (" Uh-huh. Uh oh, UM's umbrella.", " Uh-huh. Uh oh, UM's umbrella."),
        (" Dr. Um, Kim and Um agree.", " Dr. Um, Kim and Um agree."),
        (" It is 5 um thick, says um.edu.", " It is 5 um thick, says um.edu."),
    ],
)
def test_hesitations_that_the_opening_brings_out_are_left_out(run, heard, expected):
    transcript, _ = run(heard + REST, word_timestamps=True)
    assert transcript.text == expected + REST
    assert transcript.text == "".join(w.word for s in transcript.segments for w in s.words)


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        ([" It was,", " um.", " Yes."], [(0, " It was."), (20, " Yes.")]),
        ([" It was", " um. Yes."], [(0, " It was."), (10, " Yes.")]),
        ([" It was, um,", " uh, late."], [(0, " It was"), (10, " late.")]),
        ([" Um."], []),
    ],
)
def test_segments_stay_apart_and_keep_their_full_stop(tiny_checkpoint, heard, expected):
    segments = [Segment(start=10 * i, end=10 * i + 1, text=text) for i, text in enumerate(heard)]
    result = without_hesitations(tiny_checkpoint.tokenizer, segments)
    assert [(segment.start, segment.text) for segment in result] == expected


def test_a_word_with_vowel_signs_counts_once(run):
    assert run(" किताबें पढ़िए दोस्तों", audio=clip(1), language="hi")[1] == [""]


def test_a_copy_of_the_opening_never_reaches_the_text(run):
    transcript, prompts = run(OPENING + REST, " Well." + REST)
    assert transcript.text == " Well." + REST and prompts == [OPENING, ""]


@pytest.mark.parametrize("options", [{"n_mels": 80}, {"language": "de"}, {"task": "translate"}])
def test_bare_text_is_decoded_again(run, options):
    transcript, prompts = run(
        " well and so and so" + BARE, " Well, and so, and so." + REST, **options
    )
    assert transcript.text == " Well, and so, and so." + REST
    assert prompts[0] == "" != prompts[1]


@pytest.mark.parametrize("retry", [" Hmm." + REST, " He had then leisure.", BARE + " it", ""])
def test_a_retry_may_add_only_punctuation(run, retry):
    assert run(BARE, retry, audio=clip(1))[0].text == BARE


@pytest.mark.parametrize("options", [{"initial_prompt": "no marks"}, {"language": "th"}])
def test_text_may_be_meant_to_be_bare(run, options):
    assert run(BARE, audio=clip(1), **options)[0].text == BARE
