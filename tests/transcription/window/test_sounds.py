from dataclasses import replace

import numpy as np
import pytest

from tests.transcription.material import clip
from tests.transcription.scripted import ScriptedEngine, ScriptedWindow
from whisper_gpu.engine.window import Alignment
from whisper_gpu.transcription.speech.detector import VoiceDetector


def doubt(monkeypatch, voice, first_token, language=0.5):
    async def language_probs(self):
        return {"en": language, "de": (1 - language) / 2, "fr": (1 - language) / 2}

    async def detect(self, samples):
        return np.full(-(-len(samples) // 512), voice, np.float32)

    async def align(self, sot_sequence, tokens, n_frames, **_):
        return Alignment(list(range(0, 8 * len(tokens) + 1, 8)), [first_token] * len(tokens))

    monkeypatch.setattr(VoiceDetector, "detect", detect)
    monkeypatch.setattr(ScriptedWindow, "align", align)
    monkeypatch.setattr(ScriptedWindow, "language_probs", language_probs)


@pytest.mark.parametrize("options", [{}, {"task": "translate"}, {"prefix": "Well,"}])
@pytest.mark.parametrize(
    ("voice", "first_token", "text", "is_kept"),
    [
        (0.9, 0.05, " Thank you.", False),
        (0.99, 0.05, " Thank you.", True),
        (0.9, 0.6, " Thank you.", True),
        (0.9, 0.05, " Thank you for coming today.", True),
        (0.9, 0.05, "谢谢大家。", False),
        (0.9, 0.05, "我们明天上午在学校门口见面。", True),
    ],
)
def test_text_is_dropped_only_if_the_detector_and_the_model_both_doubt_it(
    tiny_checkpoint, monkeypatch, options, voice, first_token, text, is_kept
):
    doubt(monkeypatch, voice, first_token)
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says(0, text, 1))
    transcript = engine.transcribe(clip(1)[:16000], language="en", **options)
    is_kept |= "prefix" in options  # the first token is then no guess, since it follows on
    assert transcript.text == text * is_kept and not transcript.warnings


@pytest.mark.parametrize("language", [None, "en", "de"])
def test_an_unlikely_word_stays_if_it_is_plainly_in_a_language(
    tiny_checkpoint, monkeypatch, language
):
    doubt(monkeypatch, 0.94, 0.04, language=0.93)
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says(0, " Corpus.", 1))
    assert engine.transcribe(clip(1)[:16000], language=language).text == " Corpus."


def test_a_model_with_one_language_is_judged_by_its_first_token(tiny_checkpoint, monkeypatch):
    doubt(monkeypatch, 0.9, 0.05, language=1.0)
    monkeypatch.setattr(tiny_checkpoint.tokenizer, "is_multilingual", False)
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says(0, " Thank you.", 1))
    assert engine.transcribe(clip(1)[:16000]).text == ""


def test_so_is_a_distilled_model(tiny_checkpoint, monkeypatch):
    doubt(monkeypatch, 0.9, 0.05, language=1.0)
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says(0, " Thank you.", 1))
    engine.config = replace(engine.config, n_text_layer=2, alignment_heads=((1, 0),))
    assert engine.transcribe(clip(1)[:16000]).text == ""


def test_muffled_speech_that_gives_a_loop_is_heard_in_halves(tiny_checkpoint, monkeypatch):
    def decode(window, search):
        text = " Thank you." * 20 if window.number == 0 else " These words were really said, here."
        return window.says(0, text, window.seconds)

    doubt(monkeypatch, 0.9, 0.05)
    transcript = ScriptedEngine(tiny_checkpoint, decode).transcribe(clip(1), language="en")
    assert transcript.text == " These words were really said, here." * 2
