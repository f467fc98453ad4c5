"""A server that runs for months: several models, unloading, its log, idle clients and failure."""

import json
import logging
import socket
import threading
from contextlib import ExitStack, closing
from unittest.mock import Mock

import openai
import pytest
import torch

from tests.server.serving import (
    PATIENCE,
    TRANSCRIPTIONS,
    HeldModel,
    file_part,
    form,
    reply_on,
    said,
    wait_until,
)
from whisper_gpu import DeviceError, ModelError, load_model


def loaded(server):
    return {model.id: model.loaded for model in server.openai().models.list()}


def test_a_listed_model_is_loaded_once_when_it_is_named(serve, held, tiny_model):
    other, names = HeldModel(tiny_model), []
    server = serve(held, load=lambda name: names.append(name) or other, models=["turbo", "tiny"])
    assert loaded(server) == {"tiny": True, "whisper-1": True, "turbo": False}
    spellings = "turbo", "large-v3-turbo", "openai/whisper-large-v3-turbo"
    connections = [server.start_post(form(file_part(), model=name)) for name in spellings]
    for _ in connections:
        other.next_call().future.set_result(said("yes"))
    assert [reply_on(connection).status for connection in connections] == [200] * 3
    assert server.post(form(file_part(), model="small")).status == 404
    assert names == ["turbo"] and loaded(server)["turbo"] and not held.has_calls()


def test_a_model_that_cannot_be_loaded_is_tried_again(serve, held, caplog):
    outcomes = [held, ModelError("/a/folder is damaged")]

    def load(name):
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    server = serve(held, load=load, models=["base"])
    reply = server.post(form(file_part(), model="base"))
    assert (reply.status, reply.error.code) == (503, "model_unavailable")
    assert "/a/folder" in caplog.text and b"/a/folder" not in reply.body
    connection = server.start_post(form(file_part(), model="base"))
    held.next_call().future.set_result(said("yes"))
    assert reply_on(connection).status == server.request("GET", "/health").status == 200


def test_an_idle_model_is_unloaded_and_comes_back(serve, device, clip):
    with load_model("tiny", device) as model:
        server = serve(model, unload_after=0.01, language="en")
        wait_until(lambda: not model._keeper("transcribe").engines)
        assert not loaded(server)["tiny"]
        assert b"young man" in server.post(form(file_part(clip.read_bytes()))).body
        wait_until(lambda: not model._keeper("transcribe").engines)


def test_a_model_in_use_is_not_unloaded(serve, held, tiny_model):
    unloaded, other = [], HeldModel(tiny_model)
    held.unload, other.unload = lambda: unloaded.append("idle"), lambda: unloaded.append("busy")
    server = serve(held, load=lambda name: other, models=["base"], unload_after=0.01)
    connection, call = server.start_post(form(file_part(), model="base")), other.next_call()
    wait_until(lambda: unloaded)
    assert loaded(server)["base"] and unloaded == ["idle"]
    call.future.set_result(said("yes"))
    assert reply_on(connection).status == 200
    wait_until(lambda: "busy" in unloaded)


def test_the_access_log_holds_no_text_of_a_clients(serve, held, caplog):
    caplog.set_level(logging.INFO, "whisper_gpu.access")
    server, key = serve(held, api_key="secret", access_log=True), {"Authorization": "Bearer secret"}
    connection = server.start_post(form(file_part(name="secret.wav"), prompt="secret"), key)
    held.next_call().future.set_result(said("secret"))
    reply_on(connection)
    server.request("GET", "/v1/models/secret?key=secret")
    server.request("secret", "/secret", headers=key)
    with server.live("prompt=secret", subprotocols=["whisper-gpu", "bearer.secret"]) as stream:
        stream.recv(PATIENCE)
    server.close()
    lines = [record.message for record in caplog.records if record.name == "whisper_gpu.access"]
    assert [(line["method"], line["path"], line["status"]) for line in map(json.loads, lines)] == [
        ("POST", TRANSCRIPTIONS, 200),
        ("GET", "/v1/models/{name:path}", 401),
        (None, None, 404),
        ("GET", "/v1/audio/live", 101),
    ]
    assert "secret" not in "".join(lines)


def test_idle_connections_make_way_and_busy_ones_stay(serve, held, monkeypatch):
    monkeypatch.setattr("whisper_gpu.server.running.raise_file_limit", lambda: 8)
    server = serve(held)
    busy, call = server.start_post(form(file_part())), held.next_call()
    with ExitStack() as stack:
        stream = stack.enter_context(server.live())
        stream.recv(PATIENCE)
        idle = [socket.create_connection(("127.0.0.1", server.port), PATIENCE) for _ in range(20)]
        for each in idle:
            stack.enter_context(each)
        assert [each.recv(1) for each in idle[:16]] == [b""] * 16
        assert server.request("GET", "/health").status == 200
        stream.send('{"type": "end"}')
        assert json.loads(list(stream)[-1])["type"] == "done"
    call.future.set_result(said("yes"))
    assert reply_on(busy).status == 200


def test_a_request_that_never_comes_is_not_waited_for(serve, held):
    server = serve(held, idle_timeout=0.2)
    busy, call = server.start_post(form(file_part())), held.next_call()
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as slow:
        slow.sendall(b"GET /hea")
        assert slow.recv(1) == b""
    call.future.set_result(said("yes"))
    assert reply_on(busy).status == 200


def test_a_failed_device_fails_health_and_stops_the_server(serve, device, clip, monkeypatch):
    def fail(*_):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    with load_model("tiny", device) as model:
        server = serve(model)
        monkeypatch.setattr(model._engine(), "fetch", fail)
        with pytest.raises(openai.InternalServerError):
            server.openai().audio.transcriptions.create(file=clip, model="whisper-1")
        wait_until(lambda: server.request("GET", "/health").status == 503)
        assert server.post(form(file_part())).error.code == "device_failed"
        wait_until(lambda: not server._thread.is_alive())
        failure = server.server.service.health.failure
        assert isinstance(failure, DeviceError) and "illegal memory access" in str(failure)


@pytest.mark.parametrize("cause", ["failure", "signals"])
def test_a_load_that_hangs_does_not_keep_the_server_from_stopping(
    serve, held, spool, monkeypatch, cause
):
    monkeypatch.setattr("whisper_gpu.server.running._LAST_ANSWERS", 0)
    release = threading.Event()
    load = Mock(side_effect=lambda name: release.wait() and held)
    server = serve(held, load=load, models=["base"])
    try:
        with closing(server.start_post(form(file_part(), model="base"))):
            wait_until(lambda: load.called)
            if cause == "failure":
                held.check = Mock(side_effect=DeviceError("the GPU hangs"))
                server.server._loop.call_soon_threadsafe(server.server.service.health.doubt)
            else:
                server.close()
            wait_until(lambda: not server._thread.is_alive())
        assert not any(spool.iterdir())
    finally:
        release.set()
