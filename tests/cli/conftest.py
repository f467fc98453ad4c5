import pytest

from tests.cli.stand_in import StandIn
from whisper_gpu_cli import model_flags


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """The command works in an empty folder, with a model that reads text."""
    monkeypatch.chdir(tmp_path)
    model = StandIn()
    monkeypatch.setattr(model_flags, "load", lambda *_, **__: model)
    return model
