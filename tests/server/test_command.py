"""`whisper-gpu serve`, and stopping it."""

import json
import os
import signal
import subprocess
import sys
from unittest.mock import MagicMock, Mock

import pytest
import soundfile
import torch

from tests.server.serving import PATIENCE, Client, file_part, form, reply_on, wait_until
from tests.server.test_captions import messages
from whisper_gpu import DeviceError
from whisper_gpu.server.settings import KEY_VARIABLE
from whisper_gpu_cli import serve as command
from whisper_gpu_cli.main import main


def stopped_server(failure=None, force_exit=False):
    return Mock(force_exit=force_exit, **{"service.health.failure": failure})


def test_sigterm_finishes_the_work_in_flight(clip, spool):
    with subprocess.Popen(
        [sys.executable, "-m", "whisper_gpu_cli", "serve", "--model=tiny", "--port=0"],
        env=os.environ | {KEY_VARIABLE: "key", "TMPDIR": str(spool)},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("listening on"))
            server, key = Client(line.split()[-1], "key"), {"Authorization": "Bearer key"}
            assert server.url.startswith("http://127.0.0.1:")
            assert server.request("GET", "/v1/models").status == 401

            body = form(file_part(clip.read_bytes()), language="en")
            upload = server.start_post(body[:1000], key | {"Content-Length": str(len(body))})
            with server.live("language=en", additional_headers=key) as stream:
                stream.recv(PATIENCE)
                stream.send(soundfile.read(clip, dtype="int16")[0].tobytes())
                wait_until(lambda: server.metric('whisper_audio_seconds_total{source="live"}'))
                wait_until(lambda: server.metric("whisper_requests_in_flight"))

                process.send_signal(signal.SIGTERM)
                assert "finishing 2 in flight" in process.stderr.readline()
                with pytest.raises(ConnectionRefusedError):
                    server.request("GET", "/health")
                done = messages(stream)[-1]
            assert "young man" in done["text"]
            assert (done["reason"], stream.close_code) == ("shutdown", 1001)
            upload.send(body[1000:])
            assert "young man" in json.loads(reply_on(upload).body)["text"]
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
        finally:
            process.kill()
    assert not list(spool.glob("whisper-gpu-upload-*"))


def test_a_second_signal_drops_the_work(serve, held, spool):
    server = serve(held)
    connection, call = server.start_post(form(file_part())), held.next_call()
    server.close()
    assert call.future.cancelled() and not any(spool.iterdir())
    with pytest.raises(ConnectionError):
        reply_on(connection)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "--allow_no_key"),
        (["--host", "0.0.0.0", "--api_key", ""], "the API key is empty"),
        (["--allow-origins", "http://a.example,b.example"], "'b.example'"),
        (["--max_queue", "0"], "max_queue"),
        (["--unload_after", "0"], "unload_after"),
        (["--models", "base, meduim"], "did you mean 'medium'"),
    ],
)
def test_bad_flags_are_refused_before_a_model_loads(flags, cause, capsys, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.delattr(command.model_flags, "load")
    assert main(["serve", "--port=0", *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("device", "flags", "n_warm_ups"),
    [
        ("cuda", ["--batch_size=8"], 1),
        ("cuda", ["--max_memory=4GB"], 1),
        ("cuda", [], 0),
        ("cpu", ["--batch_size=8"], 0),
    ],
)
def test_only_a_gpu_server_of_a_stated_size_warms_up(device, flags, n_warm_ups, monkeypatch):
    model = MagicMock(device=torch.device(device))
    monkeypatch.setattr(command.model_flags, "load", lambda *_: model)
    server = stopped_server()
    monkeypatch.setattr("whisper_gpu.server.running.Server", lambda *_: server)
    assert main(["serve", "--port=0", *flags]) == 0
    assert model.warm_up.call_count == n_warm_ups


@pytest.mark.parametrize(("failure", "status"), [(DeviceError("the GPU has failed"), 1), (None, 0)])
def test_abandoned_work_does_not_delay_the_exit(failure, status, capsys, monkeypatch):
    monkeypatch.setattr(command.model_flags, "load", lambda *_: MagicMock())
    server = stopped_server(failure, force_exit=True)
    monkeypatch.setattr("whisper_gpu.server.running.Server", lambda *_: server)
    monkeypatch.setattr(os, "_exit", sys.exit)
    with pytest.raises(SystemExit, match=str(status)):
        main(["serve", "--port=0"])
    assert ("error: the GPU has failed" in capsys.readouterr().err) == bool(failure)


def test_a_conversions_id_serves_the_original_weights(monkeypatch):
    def make_server(model, settings, load):
        for name in settings.models:
            load(name)
        return stopped_server()

    monkeypatch.setattr(command.model_flags, "load", load := MagicMock())
    monkeypatch.setattr("whisper_gpu.server.running.Server", make_server)
    names = "--model=Systran/faster-whisper-tiny", "--models=turbo,Systran/faster-whisper-base"
    assert main(["serve", "--port=0", *names]) == 0
    assert [call[0][0].model for call in load.call_args_list] == ["tiny", "turbo", "base"]


def test_a_missing_extra_gives_the_pip_command(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert main(["serve"]) == 2
    assert "pip install 'whisper-gpu[server]'" in capsys.readouterr().err
