"""A call's `fp16` replaces the model's engine, and never leaves a second one beside it."""

import threading

import numpy as np
import pytest

from tests.transcription.material import clip
from whisper_gpu import OptionError, load_model

QUICK = {"language": "en", "beam_size": 1}
SILENCE = np.zeros(1600, np.float32)


def engine_threads():
    return {thread for thread in threading.enumerate() if thread.name == "whisper-gpu-engine"}


def test_fp16_false_computes_in_float32_on_the_only_engine(tiny_model, device):
    wanted, before = tiny_model.transcribe(clip(2), **QUICK), engine_threads()
    with load_model("tiny", device, compute_type="bfloat16") as model:
        heard = model.transcribe(clip(2), fp16=False, **QUICK)
        assert heard.segments[0].avg_logprob == pytest.approx(wanted.segments[0].avg_logprob, 1e-5)
        (thread,) = engine_threads() - before
        model.detect_language(clip(2))
        model.transcribe(SILENCE, fp16=False)
        assert engine_threads() - before == {thread}
        assert model._engine().precision.name == model.compute_type == "bfloat16"
        assert not thread.is_alive()


def test_a_call_under_way_keeps_its_engine_until_it_ends(device):
    before = engine_threads()
    with load_model("tiny", device, compute_type="bfloat16") as model:
        (first,) = engine_threads() - before
        with model.live(**QUICK) as live:
            assert model.transcribe(SILENCE, fp16=False).text == ""
            assert first.is_alive()
            assert live.result().text == ""
        first.join(60)
        assert not first.is_alive()
    assert engine_threads() <= before


def test_under_a_cap_two_precisions_never_overlap(device):
    with load_model("tiny", device, compute_type="bfloat16", max_memory="2GB") as model:
        with model.live(**QUICK), pytest.raises(OptionError, match="max_memory leaves no room"):
            model.transcribe(SILENCE, fp16=False)
        assert model.transcribe(SILENCE, fp16=False).text == ""
