"""When words become final, with a scripted model."""

import numpy as np
import pytest

from tests.transcription.live.speaker import WORD, Speaker, speech
from tests.transcription.material import assert_in_order, join, silence, tone
from whisper_gpu import OptionError
from whisper_gpu.transcription.live import live_options


def finals(speaker):
    return [(word, update.time) for update in speaker.updates for word in update.final]


def test_long_speech_is_said_once_and_in_time_from_a_short_buffer(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(0, 45)], word_timestamps=True)
    transcript = speaker.play(speech(45))
    assert transcript.text == speaker.text
    assert_in_order(transcript)
    words = [word for word, _ in finals(speaker)]
    assert words == [word for segment in transcript.segments for word in segment.words]
    assert [s for update in speaker.updates for s in update.segments] == transcript.segments
    assert [token for s in transcript.segments for token in s.tokens] == speaker.tokens
    assert [word.start for word in words] == pytest.approx(speaker.starts, abs=0.25)
    assert max(segment.end - segment.start for segment in transcript.segments) <= 10
    assert max(time - word.end for word, time in finals(speaker)) < 2
    assert speaker.longest_buffer < 20
    assert not speaker.updates[-1].provisional


def test_a_phrase_is_replaced_although_its_words_come_one_by_one(tiny_checkpoint):
    said = Speaker(tiny_checkpoint, [(0, 6)]).text.split()
    phrase = " ".join(said[3:8])
    speaker = Speaker(tiny_checkpoint, [(0, 6)], replace={phrase: "Norland"})
    assert speaker.play(speech(6)).text == speaker.text.replace(phrase, "Norland")
    assert [word.word.strip() for word, _ in finals(speaker)] == [*said[:3], "Norland", *said[8:]]


def test_a_word_waits_until_two_decodings_agree(tiny_checkpoint):
    wrong = iter(tiny_checkpoint.tokenizer.encode(" apple banana cherry grape lemon"))

    def mishear(speaker, tokens):
        return [next(wrong), *tokens[1:]] if speaker.buffer.now < 2.2 else tokens

    speaker = Speaker(tiny_checkpoint, [(0, 5)], mishear)
    assert speaker.play(speech(5)).text == speaker.text
    assert speaker.updates[0].provisional[0].word == " apple"
    assert finals(speaker)[0][1] > 2.5


def test_a_pause_makes_everything_final_and_costs_no_decoding(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(1, 3), (43, 45)])
    transcript = speaker.play(join(silence(1), speech(2), silence(40), speech(2)))
    assert transcript.text == speaker.text
    assert [(s.start, s.end) for s in transcript.segments] == [
        pytest.approx((1, 3), abs=0.2),
        pytest.approx((43, 45), abs=0.2),
    ]
    assert next(update.time for update in speaker.updates if update.segments) < 5
    assert len(speaker.engine.windows) < 14
    assert speaker.longest_buffer < 8
    assert transcript.segments[0].words is None


@pytest.mark.parametrize("sound", ["silence", "hiss", "tone"])
def test_without_speech_nothing_is_decoded_or_kept(tiny_checkpoint, sound):
    hiss = np.random.default_rng(0).normal(0, 0.01, 20 * 16000).astype(np.float32)
    speaker = Speaker(tiny_checkpoint, [], detect=lambda window: {"en": 1})
    transcript = speaker.play({"silence": silence(20), "hiss": hiss, "tone": tone(20)}[sound], 0.25)
    assert (speaker.updates, speaker.engine.windows) == ([], [])
    assert (transcript.text, transcript.language, transcript.duration) == ("", None, 20)
    assert speaker.longest_buffer < 2


@pytest.mark.parametrize("step", [3, 20])
def test_a_slow_machine_makes_fewer_rounds_and_loses_nothing(tiny_checkpoint, step):
    speaker = Speaker(tiny_checkpoint, [(0, 60)])
    assert speaker.play(speech(60), step).text == speaker.text
    assert len(speaker.engine.windows) <= 60 / step + 2


def test_a_backlog_is_decoded_in_full_windows(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(0, 100)])
    transcript = speaker.catch_up(speech(100))
    assert (transcript.text, transcript.duration) == (speaker.text, 100)
    assert len(speaker.engine.windows) <= 5


@pytest.mark.parametrize("fault", [lambda tokens: [], lambda tokens: tokens[:1] * 200])
def test_speech_on_which_the_model_stops_or_loops_is_decoded_afresh(tiny_checkpoint, fault):
    def mishear(speaker, tokens):
        return fault(tokens) if speaker.buffer.context and speaker.buffer.now < 9 else tokens

    speaker = Speaker(tiny_checkpoint, [(0, 12)], mishear)
    assert speaker.play(speech(12)).text == speaker.text
    assert max(time - word.end for word, time in finals(speaker)) < 6


def test_clear_speech_overrules_the_model_s_verdict_of_silence(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(0, 4)])
    speaker.scores = {"logprob": -1.2, "no_speech": 0.8}
    assert speaker.play(speech(4)).text == speaker.text
    assert 2 < speaker.updates[0].time < 3


def test_a_short_first_utterance_does_not_decide_the_language(tiny_checkpoint):
    def detect(window):
        return {"de": 0.95, "en": 0.05} if speaker.buffer.now < 3 else {"en": 1}

    speaker = Speaker(tiny_checkpoint, [(0, 2 * WORD), (4, 14)], detect=detect)
    transcript = speaker.play(join(speech(2 * WORD), silence(4 - 2 * WORD), speech(10)))
    assert [speaker.updates[0].language, speaker.updates[-1].language] == ["de", "en"]
    assert (transcript.language, transcript.text) == ("en", speaker.text)
    assert transcript.language_probability > 0.9


def test_multilingual_detects_again_after_each_pause(tiny_checkpoint):
    def detect(window):
        return {"de" if speaker.buffer.now < 5.5 else "fr": 1}

    speaker = Speaker(tiny_checkpoint, [(0, 4), (6, 10)], detect=detect, multilingual=True)
    transcript = speaker.play(join(speech(4), silence(2), speech(4)))
    assert [segment.language for segment in transcript.segments] == ["de", "fr"]
    assert transcript.text == speaker.text


def test_a_translation_is_provisional_until_a_pause(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(0, 6)], task="translate", language="de")
    assert speaker.play(join(speech(6), silence(2))).text == speaker.text
    assert min(time for _, time in finals(speaker)) > 6
    assert speaker.updates[0].provisional
    assert all(tiny_checkpoint.tokenizer.translate in s.prompt for s in speaker.engine.searches)


def test_hotwords_and_the_search_reach_every_decoding(tiny_checkpoint):
    speaker = Speaker(tiny_checkpoint, [(0, 4)], hotwords="Dashwood", beam_size=3)
    speaker.play(speech(4))
    for search in speaker.engine.searches:
        assert search.terms
        assert search.width == 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mode", {"mode": "sequential"}),
        ("condition_on_previous_text", {"condition_on_previous_text": True}),
        ("prefix", {"prefix": "So"}),
        ("clip_timestamps", {"clip_timestamps": "1,2"}),
        ("vad_filter", {"vad_filter": False}),
        ("without_timestamps", {"without_timestamps": True}),
        ("hallucination_silence_threshold", {"hallucination_silence_threshold": 2}),
        ("max_speech_duration_s", {"vad_parameters": {"max_speech_duration_s": 5}}),
        ("audio_track", {"audio_track": 0}),
        ("split_channels", {"split_channels": True}),
        ("max_duration", {"max_duration": 60}),
    ],
)
def test_unsuitable_options_are_refused_by_name(name, options):
    with pytest.raises(OptionError, match=f"^{name}.* does not suit live"):
        live_options(**options)
