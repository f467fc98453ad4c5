"""Translation on a server whose model cannot do it."""

import json
from unittest.mock import Mock

import openai
import pytest

from tests.server.serving import PATIENCE
from whisper_gpu import load_model
from whisper_gpu_cli import model_flags
from whisper_gpu_cli.serve import build_parser

# The client says so of every translation, since OpenAI is retiring its own.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

REFUSAL = "not trained to translate: use large-v3"


def test_a_model_that_was_named_refuses(serve, distilled, device, clip):
    with load_model(distilled, device) as model:
        server = serve(model)
        assert server.openai().models.retrieve("whisper-1").can_translate is False
        with pytest.raises(openai.BadRequestError, match=REFUSAL):
            server.openai().audio.translations.create(model="whisper-1", file=clip)
        with server.live("task=translate") as stream:
            assert REFUSAL in json.loads(stream.recv(PATIENCE))["error"]["message"]


def test_with_none_named_one_that_can_is_loaded(serve, distilled_by_default, clip):
    with model_flags.load(build_parser().parse_args([]), Mock()) as model:
        client = serve(model).openai()
        assert client.models.retrieve("whisper-1").can_translate is True
        assert "young man" in client.audio.translations.create(model="whisper-1", file=clip).text
