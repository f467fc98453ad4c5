"""`/asr` and `/detect-language`, called as Bazarr calls them."""

import json
from concurrent.futures import Future
from contextlib import closing
from urllib.parse import quote

import pytest
import requests
import soundfile
import srt

from tests.server.serving import FORM_TYPE, form, said, wait_until
from tests.server.test_clients import answered
from whisper_gpu import load_audio

PCM = {"encode": "false"}


def post(url, audio, **query):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(url, params=query, files={"audio_file": audio})


@pytest.fixture(scope="module")
def pcm(clip):
    return soundfile.read(clip, dtype="int16")[0].tobytes()


def test_bazarr_detects_the_language_and_gets_subtitles(serve, tiny_model, pcm, spool):
    key = "s3cret/(key):="
    url = serve(tiny_model, api_key=key).url.replace("//", f"//bazarr:{quote(key, safe='')}@")
    query = PCM | {"video_file": "/films/A Film.mkv"}
    found = post(f"{url}/detect-language", pcm, **query).json()
    assert 0.5 < found.pop("confidence") <= 1
    assert found == {"detected_language": "english", "language_code": "en"}

    reply = post(f"{url}/asr", pcm, task="transcribe", language="en", output="srt", **query)
    [cue] = srt.parse(reply.content.decode())
    assert "young man" in cue.content and cue.end.total_seconds() <= 3
    assert "Whisper-Warnings" not in reply.headers and not any(spool.iterdir())


def test_silence_has_an_undetermined_language(server):
    assert post(f"{server.url}/detect-language", bytes(32000), **PCM).json() == {
        "detected_language": "unknown",
        "language_code": "und",
        "confidence": 0,
    }


@pytest.mark.parametrize("odd_byte", [b"", b"x"])
def test_bare_samples_reach_the_model_as_they_are(serve, held, clip, pcm, odd_byte, caplog):
    body = form(('name="audio_file"; filename="a"', pcm + odd_byte))
    with closing(serve(held).send("POST", "/asr?encode=false", body, FORM_TYPE)):
        assert (load_audio(held.next_call().path) == load_audio(clip)).all()
    assert odd_byte or not caplog.text


def test_the_query_becomes_options(serve, held):
    url = f"{serve(held).url}/asr"
    query = {"task": "translate", "initial_prompt": "Olá", "word_timestamps": True, "colour": "a"}
    audio = ('fé"\n.mp3', b"sound")
    reply, options = answered(held, lambda: post(url, audio, output="json", **query), said("a b"))
    assert [options.get(name) for name in query] == ["translate", "Olá", True, None]
    assert [word["word"] for word in reply.json()["segments"][0]["words"]] == [" a", " b"]
    assert reply.json()["warnings"] == ["unknown fields were ignored: 'colour'"]
    assert reply.headers["Content-Disposition"].count('"') == 2
    assert answered(held, lambda: post(url, b"sound"))[0].text == "yes\n"


def test_counts_of_speakers_do_not_outweigh_diarize_false(serve, held):
    url, query = f"{serve(held).url}/asr", {"diarize": False, "min_speakers": 1, "max_speakers": 2}
    _, options = answered(held, lambda: post(url, b"sound", **query))
    assert [options.get(name) for name in query] == [False, None, None]


@pytest.mark.parametrize("path", ["/asr", "/detect-language"])
def test_the_limits_hold(serve, tiny_model, spool, path):
    server = serve(tiny_model, max_upload_mb=0.1, max_audio_seconds=2, max_queue=1)
    for audio, query, status, code in [
        (bytes(100_001), PCM, 413, "file_too_large"),
        (bytes(96_000), PCM, 400, "audio_too_long"),
        (b"", PCM, 400, "invalid_audio"),
        (b"not sound " * 99, {}, 400, "invalid_audio"),
        (b"#EXTM3U\n#EXTINF:3,\na.wav\n", {}, 400, "invalid_audio"),
        (b"sound", {"encode": "maybe"}, 400, "invalid_value"),
        (b"sound", {"model": "base"}, 404, "model_not_found"),
    ]:
        reply = post(server.url + path, audio, **query)
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
        assert str(spool) not in reply.text and not any(spool.iterdir())
    with closing(server.send("POST", path, None, FORM_TYPE | {"Content-Length": "9"})):
        wait_until(lambda: server.metric("whisper_requests_in_flight"))
        assert post(server.url + path, b"sound").status_code == 429


def test_a_client_that_leaves_stops_the_detection(serve, held):
    held.submit_detection = lambda path, **options: started.append(Future()) or started[-1]
    started, body = [], form(('name="audio_file"; filename="a"', b"sound"))
    with closing(serve(held).send("POST", "/detect-language", body, FORM_TYPE)):
        wait_until(lambda: started)
    wait_until(started[0].cancelled)


def test_the_file_must_be_in_its_own_field(server):
    reply = server.request("POST", "/asr", form(('name="file"; filename="a"', b"a")), FORM_TYPE)
    assert "upload it as audio_file" in json.loads(reply.body)["error"]["message"]
