import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pytest
import whisper

from whisper_gpu import options as options_module
from whisper_gpu.arguments import checked, declared, section, whole
from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options, VadOptions
from whisper_gpu.server.fields import Fields
from whisper_gpu_cli.option_flags import add_declared
from whisper_gpu_cli.parsing import Parser


def test_every_argument_of_openai_whisper_is_accepted_with_its_default():
    parameters = inspect.signature(whisper.transcribe).parameters.values()
    defaults = {field.name: field.default for field in dataclasses.fields(whisper.DecodingOptions)}
    defaults |= {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    del defaults["verbose"], defaults["fp16"]  # these do not shape the text
    assert Options.parse(**defaults) == Options.parse(mode="sequential", beam_size=1, best_of=1)


def test_the_docs_list_every_option():
    docs = Path(__file__).parents[1] / "docs"
    for name, option in (declared(Options) | declared(VadOptions)).items():
        assert f"`{name}`" in (docs / "python.md").read_text()
        assert not option.server or f"`{option.server}`" in (docs / "server.md").read_text()


def test_one_field_gives_the_argument_the_flag_its_help_and_the_servers_field():
    @dataclasses.dataclass
    class Added:
        passes: int = section("new")(2, whole(1, 9), "times over", server="n_passes")

    assert checked(declared(Added), {"passes": 3}, "option") == {"passes": 3}
    with pytest.raises(OptionError, match="passes cannot be 0: give a whole number from 1 to 9"):
        checked(declared(Added), {"passes": 0}, "option")
    add_declared(parser := Parser("a-command"), Added)
    assert parser.read(["--passes", "3"]).passes == 3
    assert "times over (default: 2)" in parser.format_help()
    assert Fields([("n_passes", "3")]).options(Added, "upload") == {"passes": 3}


def test_defaults_follow_the_mode():
    parallel, sequential = Options.parse(), Options.parse(mode="sequential")
    assert (parallel.mode, parallel.beam_size, parallel.best_of) == ("parallel", 5, 5)
    assert parallel.vad_filter and not parallel.condition_on_previous_text
    assert sequential.condition_on_previous_text and not sequential.vad_filter


def test_conditioning_selects_sequential_mode_and_says_so_once(caplog):
    options_module._note_once.cache_clear()
    for _ in range(2):
        assert Options.parse(condition_on_previous_text=True).mode == "sequential"
    assert caplog.text.count("selects sequential mode") == 1


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("language", "pt-BR", "pt"),
        ("allowed_languages", "en, German", ("en", "de")),
        ("language", "Auto", None),
        ("language", "zh_TW", "zh"),
        ("allowed_languages", "auto", ()),
        ("clip_timestamps", [{"start": 9, "end": 12}, {"start": 1, "end": 2.5}], (1, 2.5, 9, 12)),
        ("clip_timestamps", [{"start": 1, "end": 5}, {"start": 2, "end": 3}], (1, 5)),
        ("temperature", 0, (0.0,)),
        ("temperature", np.arange(0, 1, 0.5), (0.0, 0.5)),
        ("suppress_tokens", "-1,13", (-1, 13)),
        ("suppress_tokens", "", ()),
        ("clip_timestamps", "1.5,3,10", (1.5, 3.0, 10.0)),
        ("hotwords", ["Triton", "cuBLAS"], ("Triton", "cuBLAS")),
        ("initial_prompt", [1, 2], (1, 2)),
        ("logprob_threshold", None, None),
    ],
)
def test_values_as_people_write_them(name, given, expected):
    assert getattr(Options.parse(**{name: given}), name) == expected


@pytest.mark.parametrize(
    ("language", "script"),
    [("zh", None), ("zh-CN", "simplified"), ("zh-Hans-HK", "simplified"), ("zh-SG", "simplified"),
     ("zh_TW.UTF-8", "traditional"), ("zh-Hant-CN", "traditional"), ("zh-Hant-HK", "hong_kong"),
     ("yue-HK", "hong_kong"), ("en-HK", None)],
)  # fmt: skip
def test_a_locale_chooses_the_chinese_script(language, script):
    assert Options.parse(language=language).chinese_script == script
    assert Options.parse(allowed_languages=["de", language]).chinese_script == script


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"beamsize": 2}, "did you mean 'beam_size'"),
        ({"log_prob_threshold": -1}, "did you mean 'logprob_threshold'"),
        ({"max_new_tokens": 9}, "did you mean 'sample_len'"),
        ({"repetition_penalty": 2}, "'repetition_penalty': use "),
        ({"min_duration": 2}, "'min_duration': use "),
        ({"language_detection_threshold": 1}, "_threshold': use "),
        ({"clip_timestamps": [{"start": 5, "end": 2}]}, 'a later "end"'),
        ({"clip_timestamps": [{"start": 5}]}, 'a later "end"'),
        ({"clip_timestamps": [{"start": 1, "end": 2}, 3]}, "only dicts"),
        ({"beam_size": 0}, "beam_size cannot be 0"),
        ({"beam_size": 2.5}, "whole number"),
        ({"temperature": []}, "at least one"),
        ({"temperature": float("nan")}, "temperature"),
        ({"word_timestamps": "False"}, "True or False"),
        ({"task": "summarise"}, "transcribe or translate"),
        ({"language": "Klingon"}, "Klingon"),
        ({"clip_timestamps": "5,2"}, "rising order"),
        ({"clip_timestamps": "1:30"}, "numbers separated by commas"),
        ({"vad_parameters": {"treshold": 0.3}}, "did you mean 'threshold'"),
        ({"vad_parameters": {"neg_threshold": 0.9}}, "at most threshold"),
        ({"mode": "parallel", "condition_on_previous_text": True}, "needs sequential mode"),
        ({"language": "en", "multilingual": True}, "use allowed_languages"),
        ({"language": "fr", "allowed_languages": "en,de"}, "not in allowed_languages"),
        ({"beam_size": 1, "patience": 2}, "needs beam search"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(OptionError, match=message):
        Options.parse(**arguments)


@pytest.mark.parametrize("name", ["initial_prompt", "prefix"])
def test_the_limit_on_a_prompts_length(name):
    assert getattr(Options.parse(**{name: "a" * 100_000}), name)
    with pytest.raises(OptionError, match=f"^{name} has 100001 characters, and the limit is"):
        Options.parse(**{name: "a" * 100_001})
