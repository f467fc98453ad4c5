"""The WebSocket for live captions."""

import json

import numpy as np
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed

from tests.server.serving import PATIENCE, wait_until

END = '{"type": "end"}'
SECOND = bytes(32000)  # of silence


def messages(stream):
    """All that is still to come."""
    received = []
    with pytest.raises(ConnectionClosed):
        while True:
            received.append(json.loads(stream.recv(PATIENCE)))
    return received


def test_speech_becomes_provisional_and_then_final_text(server, clip):
    mono, _ = soundfile.read(clip, dtype="int16")
    pcm = np.repeat(mono, 6).tobytes()  # 48 kHz, two channels
    with server.live("sample_rate=48000&channels=2&language=en&include=files") as stream:
        assert json.loads(stream.recv(PATIENCE)) == {"type": "ready"}
        stream.send(pcm[:400_001])  # in the middle of a sample
        updates = []
        while not (updates and updates[-1]["provisional"]):
            updates.append(json.loads(stream.recv(PATIENCE)))
        stream.send(pcm[400_001:])
        stream.send(END)
        *rest, done = messages(stream)
    updates += rest
    assert stream.close_code == 1000
    assert {update["type"] for update in updates} == {"update"} and not updates[-1]["provisional"]
    final = [word for update in updates for word in update["final"]]
    assert final == [w for update in updates for s in update["segments"] for w in s["words"]]
    assert "".join(word["word"] for word in final).strip() == done["text"]
    assert "young man" in done["text"] and "young man" in done["files"]["srt"]
    assert (done["type"], done["reason"], done["language"]) == ("done", "end", "en")
    assert done["duration"] == pytest.approx(len(mono) / 16000, abs=0.01)


@pytest.mark.parametrize(
    ("query", "sent", "cause"),
    [
        ("sample_rate=fast", [], "from 8000"),
        ("langage=en", [], "did you mean language"),
        ("model=base", [], "not served"),
        ("", ["UklGRg=="], "binary 16-bit PCM"),
    ],
)
def test_a_mistake_is_named_before_the_socket_closes(server, query, sent, cause):
    with server.live(query) as stream:
        for message in sent:
            stream.send(message)
        last = messages(stream)[-1]
    assert last["type"] == "error" and cause in last["error"]["message"]
    assert stream.close_code == 1008


def test_streams_are_limited_and_one_that_leaves_makes_room(serve, tiny_model, monkeypatch):
    opened, live = [], tiny_model.live
    monkeypatch.setattr(tiny_model, "live", lambda **k: opened.append(live(**k)) or opened[-1])
    server = serve(tiny_model, max_streams=1)
    with server.live() as first:
        first.recv(PATIENCE)
        with server.live() as second:
            assert messages(second)[0]["error"]["code"] == "server_busy"
        assert second.close_code == 1013
        first.send(SECOND)
    wait_until(lambda: server.metric("whisper_live_streams") == 0)
    assert opened[0]._work.cancelled()
    with server.live() as third:
        third.send(END)
        assert messages(third)[-1]["type"] == "done"


def test_a_stream_takes_the_servers_defaults(serve, tiny_model, monkeypatch):
    given, live = {}, tiny_model.live
    monkeypatch.setattr(tiny_model, "live", lambda **k: given.update(k) or live(**k))
    with serve(tiny_model, beam_size=2, language="de").live() as stream:
        stream.recv(PATIENCE)
    assert (given["beam_size"], given["language"]) == (2, "de")


def test_a_stream_ends_at_the_limit_on_length(serve, tiny_model):
    server = serve(tiny_model, max_audio_seconds=1.5)
    with server.live() as stream:
        stream.send(2 * SECOND)
        done = messages(stream)[-1]
    assert (done["reason"], done["duration"], done["text"]) == ("too_long", 1.5, "")
    assert server.metric('whisper_audio_seconds_total{source="live"}') == 1.5


def test_a_stream_that_sends_nothing_is_ended(serve, tiny_model):
    with serve(tiny_model, idle_timeout=0.2).live() as stream:
        assert messages(stream)[-1]["reason"] == "idle"


def test_a_sender_that_runs_ahead_loses_nothing(server):
    with server.live() as stream:
        for _ in range(10):
            stream.send(20 * SECOND)
        stream.send(END)
        assert messages(stream)[-1]["duration"] == 200
