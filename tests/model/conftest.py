import pytest
import torch
from huggingface_hub import constants
from whisper.model import ModelDimensions, Whisper


@pytest.fixture(scope="session")
def narrow():
    """A seeded openai-whisper model with one head and one layer, quick to write many times."""
    torch.manual_seed(0)
    model = Whisper(ModelDimensions(80, 1500, 64, 1, 1, 51865, 448, 64, 1, 1))
    torch.nn.init.normal_(model.decoder.positional_embedding)  # it is left uninitialised
    return model


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No model in any cache, and no network. Returns openai-whisper's cache folder."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "cache" / "whisper"
    folder.mkdir(parents=True)
    return folder
