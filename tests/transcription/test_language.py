"""Language detection. The samples are all English, so speech with a whistle plays the German."""

import asyncio
import re

import pytest

from benchmarks.accuracy import counting
from tests.transcription.material import assert_in_order, clip, join, silence, tone
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.audio import SAMPLE_RATE
from whisper_gpu.errors import ModelError, OptionError
from whisper_gpu.options import Options
from whisper_gpu.transcription import thresholds, transcribe_recording
from whisper_gpu.transcription.language import smooth_languages
from whisper_gpu.transcription.tasks import FIRST, LATER, together


def german(*numbers):
    speech = join(*numbers)
    return speech + tone(len(speech) / SAMPLE_RATE, hertz=7700) / 4


def detect(window):
    is_german = window.has_whistle
    return {"de": 0.9, "nl": 0.09, "en": 0.01} if is_german else {"en": 0.98, "de": 0.02}


def decode(window, search):
    tokenizer = window.engine.tokenizer
    language = tokenizer.languages[search.prompt[1] - tokenizer.sot - 1]
    return window.says_throughout(f" {language}")


@pytest.fixture
def engine(tiny_checkpoint):
    return ScriptedEngine(tiny_checkpoint, decode, detect)


def test_a_clip_is_detected_and_decoded_in_one_window(engine):
    transcript = engine.transcribe(join(tone(40), silence(1), german(1)))
    assert (transcript.language, transcript.language_probability) == ("de", 0.9)
    assert len(engine.windows) == 1
    assert transcript.segments[0].start > 40 and transcript.segments[0].language is None


def test_an_opening_in_another_language_is_outvoted(engine):
    transcript = engine.transcribe(join(1, 2, 3, 4, 5, silence(5), german(*[1, 2, 3, 4, 5] * 2)))
    assert transcript.language == "de" and 0.5 < transcript.language_probability < 0.7
    assert transcript.segments[0].text.startswith(" en") and transcript.text.count(" de") > 20


def test_the_windows_that_vote_are_encoded_once(engine):
    transcript = engine.transcribe(german(*[1, 2, 3, 4, 5] * 4))
    assert transcript.language == "de" and " en" not in transcript.text
    assert len(engine.windows) == len({segment.seek for segment in transcript.segments}) == 4


def test_a_voter_that_is_outvoted_gets_the_recording_s_language(engine, monkeypatch):
    monkeypatch.setattr(thresholds, "LEAST_SPEECH", 30)  # so that no window is in doubt
    engine.detect = lambda window: {"en": 1.0} if window.number else {"de": 1.0}
    with counting() as counts:
        transcript = engine.transcribe(join(*[1, 2, 3, 4, 5] * 3))
    assert transcript.language == "en" and " de" not in transcript.text
    assert (len(engine.windows), counts["windows"]) == (4, 3) and transcript.segments[0].start < 1


def test_the_failure_of_one_voter_ends_the_wait_of_the_others(engine):
    def fail_third(window):
        if window.number == 2:
            raise ModelError("non-finite numbers")
        return {"en": 1.0}

    engine.detect = fail_third
    with pytest.raises(ModelError, match="non-finite"):
        engine.transcribe(join(*[1, 2, 3, 4, 5] * 4))
    assert len(engine.windows) == 3 and not engine.slot.locked()


def test_voters_of_many_recordings_do_not_wait_for_each_other(engine):
    async def transcribe_all():
        audio, options = german(*[1, 2, 3, 4, 5] * 4), Options.parse()
        return await together(transcribe_recording(engine, audio, options) for _ in range(3))

    transcripts = asyncio.run(asyncio.wait_for(transcribe_all(), 60))
    assert [transcript.language for transcript in transcripts] == ["de"] * 3
    assert len({transcript.text for transcript in transcripts}) == 1 and len(engine.windows) == 12


def test_a_late_change_of_language_is_followed(engine):
    def detect_as_whisper_does(window):
        """The lesser part of a window leaves only a trace."""
        german = 0.99 if window.has_whistle else 0.02 if window.whistle_share > 0.1 else 0.0001
        return {"de": german, "en": 1 - german}

    engine.detect = detect_as_whisper_does
    english = join(*[1, 2, 3, 4, 5] * 4)
    transcript = engine.transcribe(join(english, silence(1), german(1, 4)))
    assert_in_order(transcript)
    change, end = len(english) / SAMPLE_RATE, transcript.duration
    for segment in transcript.segments:
        expected = ("de", "de") if segment.start > change - 0.5 else ("en", None)
        assert (segment.text.split()[0], segment.language) == expected
    [note] = transcript.notes
    assert [float(t) for t in re.findall(r"[\d.]+", note)] == pytest.approx([change, end], abs=1)
    assert "German" in note and transcript.language == "en" and not transcript.warnings


def test_an_unsure_change_gets_a_warning(engine):
    unsure = {"de": 0.6, "nl": 0.38, "en": 0.02}
    engine.detect = lambda window: unsure if window.has_whistle else {"en": 1.0}
    transcript = engine.transcribe(join(*[1, 2, 3, 4, 5] * 2, silence(1), german(1, 4)))
    [warning] = transcript.warnings
    assert re.search(r"from (49|50)\.\d s .* German.*--multilingual", warning)
    assert " de" not in transcript.text


def test_a_language_that_is_always_a_rival_costs_no_encoding(engine):
    engine.detect = lambda window: {"hi": 0.8, "ur": 0.2}
    transcript = engine.transcribe(join(*[1, 2, 3, 4, 5] * 2))
    assert len(engine.windows) == 2
    assert not (transcript.notes or transcript.warnings)


@pytest.mark.parametrize(("utterances", "n_windows"), [([1], 1), ([1, 4], 4)])
def test_a_trace_is_followed_up_only_where_there_is_a_pause(
    engine, monkeypatch, utterances, n_windows
):
    monkeypatch.setattr(thresholds, "LEAST_SPEECH", 1)
    monkeypatch.setattr(thresholds, "UTTERANCE_PAUSE", 0.8)
    transcript = engine.transcribe(join(*(join(number, silence(1)) for number in utterances)))
    assert len(engine.windows) == n_windows and transcript.text.startswith(" en")


def test_a_given_language_is_never_questioned(engine):
    engine.detect = None
    assert " de" not in engine.transcribe(german(1, 4), language="en").text


def test_allowed_languages_restrict_detection(engine):
    transcript = engine.transcribe(german(2), allowed_languages="en,Dutch")
    assert (transcript.language, transcript.language_probability) == ("nl", pytest.approx(0.9))


def test_multilingual_labels_each_stretch(engine):
    transcript = engine.transcribe(join(3, silence(1), german(1, 4), 5), multilingual=True)
    assert_in_order(transcript)
    assert all(segment.text.split()[0] == segment.language for segment in transcript.segments)
    spoken = [s for s in transcript.segments if s.language == "de"]
    assert 5 < spoken[0].start < 6.6 and 19 < spoken[-1].end < 19.9
    assert (transcript.segments[0].language, transcript.segments[-1].language) == ("en", "en")
    assert transcript.language == "de"


def test_multilingual_does_not_go_before_other_callers(engine):
    engine.transcribe(join(1, 2, 3, 4, 5, 1, 2, 3), multilingual=True)
    assert {window.priority for window in engine.windows} == {FIRST, LATER}


def test_multilingual_leaves_one_language_alone(tiny_model):
    transcript = tiny_model.transcribe(join(2, silence(1), 5), multilingual=True, beam_size=1)
    assert {segment.language for segment in transcript.segments} == {"en"}


def test_one_doubtful_utterance_does_not_change_the_language():
    english, doubtful, sure = ({"en": p, "de": 1 - p} for p in (0.99, 0.2, 0.001))
    assert smooth_languages([english, doubtful, english], [4, 4, 4]) == ["en", "en", "en"]
    assert smooth_languages([english, sure, english], [4, 4, 4]) == ["en", "de", "en"]


def test_a_language_that_the_model_lacks_is_refused(engine):
    with pytest.raises(OptionError, match="does not know the language 'yue'"):
        engine.transcribe(clip(2), language="Cantonese")
