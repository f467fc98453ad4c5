import numpy as np
import pytest

from tests.transcription.material import clip
from tests.transcription.scripted import ScriptedEngine, ScriptedWindow
from whisper_gpu.engine.window import Alignment
from whisper_gpu.transcription.speech.detector import VoiceDetector


def doubt(monkeypatch, voice, first_token):
    async def detect(self, samples):
        return np.full(-(-len(samples) // 512), voice, np.float32)

    async def align(self, sot_sequence, tokens, n_frames, **_):
        return Alignment(list(range(0, 8 * len(tokens) + 1, 8)), [first_token] * len(tokens))

    monkeypatch.setattr(VoiceDetector, "detect", detect)
    monkeypatch.setattr(ScriptedWindow, "align", align)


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


def test_muffled_speech_that_gives_a_loop_is_heard_in_halves(tiny_checkpoint, monkeypatch):
    def decode(window, search):
        text = " Thank you." * 20 if window.number == 0 else " These words were really said, here."
        return window.says(0, text, window.seconds)

    doubt(monkeypatch, 0.9, 0.05)
    transcript = ScriptedEngine(tiny_checkpoint, decode).transcribe(clip(1), language="en")
    assert transcript.text == " These words were really said, here." * 2
