import tempfile
from contextlib import ExitStack, closing

import pytest

from tests.server.serving import HeldModel, Running


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda model, **settings: servers.enter_context(closing(Running(model, **settings)))


@pytest.fixture(scope="module")
def server(tiny_model):
    with closing(Running(tiny_model)) as running:
        yield running


@pytest.fixture
def held(tiny_model):
    return HeldModel(tiny_model)


@pytest.fixture
def spool(tmp_path, monkeypatch):
    """The folder that uploads go to."""
    folder = tmp_path / "spool"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="session")
def clip(samples):
    """Three seconds: "he was not an ill disposed young man"."""
    return samples[1].path
