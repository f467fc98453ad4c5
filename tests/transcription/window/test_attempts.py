"""The options as prompts and searches."""

import pytest

from tests.transcription.material import clip, join
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.errors import OptionError


def test_the_prompt_and_hotwords_reach_every_window_and_the_prefix_the_first(tiny_checkpoint):
    engine = ScriptedEngine(tiny_checkpoint, lambda window, _: window.says_throughout(" word"))
    options = {"initial_prompt": "word " * 300 + "Norland", "hotwords": "Dashwood", "prefix": "And"}
    engine.transcribe(join(*[1, 3] * 3), language="en", **options)
    prompts = [[t for t in search.prompt if t < engine.tokenizer.eot] for search in engine.searches]
    first, second, *_ = map(engine.tokenizer.decode, prompts)
    assert first == second + " And" and len(prompts[1]) == 223
    assert second.startswith(" word") and second.endswith("word Norland")
    assert all(search.terms for search in engine.searches)


@pytest.mark.parametrize(
    "options",
    [{"prefix": "word " * 300}, {"suppress_tokens": [99999]}, {"initial_prompt": [50258]}],
    ids=lambda options: next(iter(options)),
)
def test_options_that_do_not_suit_the_model_are_refused(tiny_checkpoint, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        ScriptedEngine(tiny_checkpoint).transcribe(clip(2), **options)
