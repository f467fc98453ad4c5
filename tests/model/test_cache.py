"""openai-whisper's cache, on a machine with no network."""

import json
import subprocess
import sys

import pytest

from tests.model.writers import write_pt
from whisper_gpu.errors import ModelError
from whisper_gpu.model.checkpoints import cached_models, open_checkpoint


@pytest.mark.parametrize(
    ("name", "file"),
    [("base", "base.pt"), ("turbo", "large-v3-turbo.pt"), ("large", "large-v3.pt")],
)
def test_openai_whispers_download_is_used(name, file, narrow, bare_machine):
    path = write_pt(narrow, bare_machine / file)
    checkpoint = open_checkpoint(name)
    assert (checkpoint.name, checkpoint.config.n_state) == (name, 64)
    assert cached_models() == [(path.stem, path, path.stat().st_size)]


def test_it_may_be_in_the_download_root(narrow, bare_machine, tmp_path):
    path = write_pt(narrow, tmp_path / "small.pt")
    assert open_checkpoint("small", tmp_path).config.n_state == 64
    assert [model.path for model in cached_models(tmp_path)] == [path]
    assert cached_models() == []


def test_its_interrupted_download_is_named_and_passed_over(narrow, bare_machine, caplog):
    path = write_pt(narrow, bare_machine / "base.pt")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="the hub cannot be reached"):
        open_checkpoint("base")
    assert f"{path} is truncated" in caplog.text
    assert cached_models() == []


def test_a_missing_vocabulary_is_named_and_may_be_put_beside_the_file(
    narrow, bare_machine, vocabularies, monkeypatch
):
    write_pt(narrow, bare_machine / "base.pt")
    monkeypatch.setitem(sys.modules, "whisper", None)  # as if it were not installed
    (bare_machine / "vocab.json").write_text(json.dumps(vocabularies[51864]))  # the wrong one
    with pytest.raises(ModelError, match="no vocabulary") as caught:
        open_checkpoint("base")
    assert f"copy vocab.json from its openai/whisper-tiny to {bare_machine}" in str(caught.value)
    (bare_machine / "vocab.json").write_text(json.dumps(vocabularies[51865]))
    assert open_checkpoint("base").tokenizer.decode([2425]) == " Hello"


def test_listing_the_cached_models_needs_no_torch(tiny_checkpoint):
    program = """
import sys
from whisper_gpu.model.checkpoints import cached_models
print("tiny" in [model.name for model in cached_models()], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True", b"False"]
