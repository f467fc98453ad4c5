import json
import socket

import openai
import pytest
from websockets.exceptions import InvalidStatus

from tests.server.serving import TRANSCRIPTIONS, file_part, form
from whisper_gpu import OptionError
from whisper_gpu.server.address import bind
from whisper_gpu.server.settings import Settings

KEY = "s3cret/(key)="
FRIEND, STRANGER = "https://app.example.com", "https://stranger.example"


def handshake_status(server, **arguments):
    try:
        with server.live(**arguments) as stream:
            assert json.loads(stream.recv()) == {"type": "ready"}
    except InvalidStatus as refusal:
        return refusal.response.status_code
    return 101


def test_the_key_guards_the_api_and_the_metrics(serve, held, clip):
    server = serve(held, api_key=KEY)
    for method, path in [
        ("POST", TRANSCRIPTIONS),
        ("POST", "/v1/audio/translations"),
        ("POST", "/openai/deployments/whisper/audio/transcriptions"),
        ("POST", "/asr"),
        ("POST", "/detect-language"),
        ("GET", "/openapi.json"),
        ("GET", "/v1/models"),
        ("GET", "/v1/models/whisper-1"),
        ("GET", "/metrics"),
        ("GET", "/page/../metrics"),
    ]:
        for given in ("", KEY, f"Basic {KEY}", f"Bearer {KEY[:-1]}", "Bearer é"):
            reply = server.request(method, path, headers={"Authorization": given})
            assert (reply.status, reply.error.code) == (401, "invalid_api_key")
    with pytest.raises(openai.AuthenticationError, match="wrong"):
        server.openai("wrong").audio.transcriptions.create(file=clip, model="whisper-1")
    for headers in ({"api-key": KEY[:-1]}, {"Authorization": "Basic YTpi"}):
        assert server.request("GET", "/v1/models", headers=headers).status == 401
    assert not held.has_calls()
    assert server.openai().models.list().data
    assert server.metric(f'whisper_requests_total{{path="{TRANSCRIPTIONS}",status="401"}}') == 6


def test_the_page_and_health_need_no_key(serve, held):
    server = serve(held, api_key=KEY)
    assert json.loads(server.request("GET", "/health").body) == {"status": "ok"}
    assert [server.request("GET", path).status for path in ("/", "/page/main.js")] == [200, 200]


def test_the_key_guards_the_websocket(serve, held):
    server = serve(held, api_key=KEY)
    assert handshake_status(server) == 401
    assert handshake_status(server, subprotocols=["whisper-gpu", "bearer.wrong"]) == 401
    assert handshake_status(server, additional_headers={"Authorization": f"Bearer {KEY}"}) == 101
    escaped = "bearer.s3cret%2F%28key%29%3D"
    assert handshake_status(server, subprotocols=["whisper-gpu", escaped]) == 101


@pytest.mark.parametrize("origin", [STRANGER, "null", "http://127.0.0.1:1", f"{FRIEND}.example"])
def test_a_foreign_page_cannot_post_a_form_or_open_a_websocket(serve, held, origin):
    server = serve(held, allow_origins=[FRIEND])
    reply = server.post(form(file_part()), {"Origin": origin})
    assert (reply.status, reply.error.code) == (403, "origin_not_allowed")
    assert "Access-Control-Allow-Origin" not in reply.headers
    assert server.request("POST", "/asr", headers={"Origin": origin}).status == 403
    assert not held.has_calls()
    assert handshake_status(server, origin=origin) == 403


def test_no_origin_is_listed_by_default(server):
    asking = {"Origin": FRIEND, "Access-Control-Request-Method": "POST"}
    assert server.request("OPTIONS", TRANSCRIPTIONS, headers=asking).status == 403
    assert server.request("GET", "/v1/models", headers={"Origin": server.url}).status == 200


def test_a_listed_origin_has_access_but_still_needs_the_key(serve, held):
    server = serve(held, api_key=KEY, allow_origins=["HTTPS://App.example.com:443/"])
    page, key = {"Origin": FRIEND}, {"Authorization": f"Bearer {KEY}"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    for method, headers, status in [("OPTIONS", asking, 200), ("GET", {}, 401), ("GET", key, 200)]:
        reply = server.request(method, "/v1/models", headers=page | headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, FRIEND)
    assert handshake_status(server, origin=FRIEND, additional_headers=key) == 101


def test_without_a_key_only_known_host_names_are_answered(serve, held):
    server = serve(held, allow_origins=[FRIEND])

    def status(host, **more):
        return server.request("GET", "/v1/models", headers={"Host": host, **more}).status

    for host in ("localhost:1", "LOCALHOST", "127.0.0.1:1", "[::1]:1", "app.example.com"):
        assert status(host) == 200
    assert status("host.docker.internal:1") == status("host.containers.internal") == 200
    assert status("host.docker.internal.example") == 403
    for host in ("rebound.example:1", "localhost.example", "127.0.0.1.example"):
        assert status(host) == status(host, Origin=f"http://{host}") == 403


def test_with_a_key_a_proxy_may_pass_on_any_name(serve, held):
    headers = {"Host": "app.example.com", "Origin": FRIEND, "Authorization": f"Bearer {KEY}"}
    assert serve(held, api_key=KEY).request("GET", "/v1/models", headers=headers).status == 200


def test_it_binds_to_loopback_unless_told_otherwise():
    with bind(Settings(port=0)) as bound:
        assert bound.getsockname()[0] == "127.0.0.1"
    with pytest.raises(OptionError, match="--allow_no_key"):
        bind(Settings(host="0.0.0.0", port=0))
    for permission in ({"api_key": KEY}, {"allow_no_key": True}):
        with bind(Settings(host="0.0.0.0", port=0, **permission)) as bound:  # it never listens
            assert bound.getsockname()[0] == "0.0.0.0"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(OptionError, match=f"port {port} .*in use"):
            bind(Settings(port=port))


@pytest.mark.parametrize(
    "given",
    [
        {"api_key": ""},
        {"api_key": "two words"},
        {"allow_origins": ["app.example.com"]},
        {"allow_origins": [f"{FRIEND}/page"]},
        {"max_queue": 0},
        {"max_upload_mb": float("nan")},
        {"port": 70000},
        {"language": "Klingon"},
    ],
)
def test_bad_settings_are_refused(given):
    with pytest.raises(OptionError):
        Settings(**given)
