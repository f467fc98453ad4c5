"""A model that cannot translate says so, and one that can is chosen where none was named."""

import json

import numpy as np
import pytest

import whisper_gpu
from whisper_gpu import OptionError, load_model
from whisper_gpu.api import loading
from whisper_gpu.model.checkpoints import check_task, official, open_checkpoint

SILENCE = np.zeros(1600, np.float32)
REFUSAL = "not trained to translate: use large-v3"


def test_every_way_in_is_refused_at_once(distilled, device):
    with load_model(distilled, device) as model:
        assert not model.can_translate
        for call in (model.transcribe, model.stream, model.submit):
            with pytest.raises(OptionError, match=REFUSAL):
                call(SILENCE, task="translate")
        with pytest.raises(OptionError, match=REFUSAL):
            model.transcribe_many([SILENCE], task="translate")
        with pytest.raises(OptionError, match=REFUSAL):
            model.live(task="translate")
        bad, good = model.transcribe_many([{"audio": SILENCE, "task": "translate"}, SILENCE])
    assert isinstance(bad.error, OptionError)
    assert good.result.text == ""


def test_a_fine_tune_may_say_that_it_translates(distilled, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(distilled / "model.safetensors")
    (tmp_path / "generation_config.json").write_text(json.dumps({"task": "translate"}))
    assert open_checkpoint(tmp_path).can_translate


@pytest.mark.parametrize("name", [*official.REPOSITORIES, *official.NAMES])
def test_which_of_openais_models_translate(name):
    check_task(name, "transcribe")
    if "turbo" in name or "distil" in name or name.endswith(".en"):
        with pytest.raises(OptionError, match=REFUSAL):
            check_task(name, "translate")
    else:
        check_task(name, "translate")


def test_turbo_is_refused_before_it_is_downloaded(monkeypatch):
    monkeypatch.setattr(loading, "open_checkpoint", None)
    with pytest.raises(OptionError, match=REFUSAL):
        whisper_gpu.transcribe(SILENCE, "turbo", task="translate")


def test_where_no_model_is_named_one_that_translates_is_chosen(distilled_by_default, device):
    with load_model(device=device) as model:
        assert model.can_translate
        assert model.transcribe(SILENCE, task="translate").model == "tiny"
        assert model.transcribe(SILENCE).model == model.name != "tiny"
        with model.live(task="translate") as live:
            assert live.result().model == "tiny"


def test_but_not_beyond_a_cap_on_memory(distilled_by_default, device):
    with load_model(device=device, max_memory="2GB") as model:
        assert not model.can_translate
