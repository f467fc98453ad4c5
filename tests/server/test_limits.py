"""Limits, the spool, and sharing one engine."""

import io
import json
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile

from tests.server.serving import TRANSCRIPTIONS, file_part, form, reply_on, said, wait_until
from whisper_gpu import load_audio, load_model

IN_FLIGHT = "whisper_requests_in_flight"


def test_an_upload_is_spooled_to_disk_and_removed(serve, held, spool):
    audio = np.random.default_rng(0).bytes(3_000_000)
    connection = serve(held).start_post(form(file_part(audio, "../../escape.m3u8")))
    call = held.next_call()
    path = Path(call.path)
    assert [path] == list(spool.iterdir()) and "escape" not in path.name and not path.suffix
    assert path.read_bytes() == audio
    assert path.stat().st_mode & 0o077 == 0
    call.future.set_result(said("yes"))
    assert reply_on(connection).status == 200
    assert not path.exists()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (form(model="whisper-1"), 400, "no audio"),
        (form(file="/a/path.wav"), 400, "must be an upload"),
        (form(file_part(), file_part()), 400, "two files"),
        (form(file_part(), ('name="prompt"', b"caf\xe9")), 400, "not UTF-8"),
        (form(file_part(), ('name="stream"', b"true"), stream="false"), 400, "more than one"),
        (form(file_part())[:-20], 400, "ends before"),
        (b"--a-boundary\r\nno header\r\n\r\n", 400, "not valid"),
        (form(file_part(), prompt="a" * 70_000), 413, "64 kB"),
        (form(file_part(), *[('name="keywords[]"', b"a" * 900)] * 80), 413, "64 kB"),
        (form(file_part(), ('name="prompt"; filename="p"', b"a" * 70_000)), 413, "64 kB"),
        (form(file_part(), ("", b"a")), 400, "not valid"),
        (form(file_part(b"not sound")), 400, "a.wav: it is not audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_form_is_refused_and_leaves_no_file(server, spool, body, status, cause):
    reply = server.post(body)
    assert reply.status == status and cause in reply.error.message
    assert not any(spool.iterdir())


def test_a_field_that_is_sent_as_a_file_is_text(serve, held):
    prompt = ('name="prompt"; filename="prompt.txt"', "Olá".encode())
    connection = serve(held).start_post(form(file_part(), prompt))
    call = held.next_call()
    call.future.set_result(said("yes"))
    assert reply_on(connection).status == 200 and call.options["initial_prompt"] == "Olá"


def test_a_body_that_is_no_form_is_refused(server):
    reply = server.post(b"{}", {"Content-Type": "application/json"})
    assert reply.status == 400 and "multipart/form-data" in reply.error.message


def test_a_large_upload_is_refused_before_it_is_sent(serve, held):
    reply = serve(held, max_upload_mb=1).post(None, {"Content-Length": str(10**10)})
    assert (reply.status, reply.error.code) == (413, "file_too_large")


def test_the_size_limit_is_exact_and_holds_without_a_stated_length(serve, held, spool):
    server = serve(held, max_upload_mb=1)
    reply = server.post(iter([form(file_part(bytes(1_000_001)))]))
    assert reply.status == 413 and "1 MB" in reply.error.message
    assert not any(spool.iterdir())
    with pytest.raises(openai.APIStatusError) as caught:
        server.openai().audio.transcriptions.create(file=bytes(20_000_000), model="whisper-1")
    assert caught.value.status_code == 413
    connection = server.start_post(form(file_part(bytes(1_000_000))))
    held.next_call().future.set_result(said("yes"))
    assert reply_on(connection).status == 200


@pytest.mark.parametrize("format", ["WAV", "MP3"])
def test_long_audio_is_refused(serve, tiny_model, format):
    audio = io.BytesIO()
    soundfile.write(audio, np.zeros(5 * 16000), 16000, format=format)
    reply = serve(tiny_model, max_audio_seconds=4).post(form(file_part(audio.getvalue())))
    assert (reply.status, reply.error.code) == (400, "audio_too_long")
    assert reply.error.message.startswith("a.wav is longer than the limit of 4 s")


def test_a_full_queue_gives_429_until_there_is_room(serve, held, clip):
    server = serve(held, max_queue=1)
    first, call = server.start_post(form(file_part())), held.next_call()
    with pytest.raises(openai.RateLimitError) as caught:
        server.openai().audio.transcriptions.create(file=clip, model="whisper-1")
    assert caught.value.response.headers["Retry-After"] == "1"
    assert server.post(None, {"Content-Length": "1000"}).status == 429  # before the upload
    assert server.metric(IN_FLIGHT) == 1
    assert server.request("GET", "/health").status == 200
    call.future.set_result(said("one"))
    assert reply_on(first).status == 200

    second = server.start_post(form(file_part()))
    held.next_call().future.set_result(said("two words"))
    assert reply_on(second).status == 200
    assert server.metric(f'whisper_requests_total{{path="{TRANSCRIPTIONS}",status="429"}}') == 2
    assert server.metric(f'whisper_request_seconds_count{{path="{TRANSCRIPTIONS}"}}') == 2
    assert server.metric('whisper_audio_seconds_total{source="upload"}') == 3


def test_an_upload_that_stands_still_loses_its_place(serve, held, spool):
    body = form(file_part(bytes(1000)))
    reply = serve(held, idle_timeout=0.2).post(body[:500], {"Content-Length": str(len(body))})
    assert reply.status == 408
    assert not any(spool.iterdir())


def test_a_stream_that_is_not_read_loses_its_place(serve, held):
    server = serve(held, idle_timeout=1)
    with closing(server.start_post(form(file_part(), stream="true"))):
        call = held.next_call()
        for _ in range(50):
            call.options["on_segment"](said("a" * 1_000_000).segments[0])
        wait_until(call.future.cancelled)


def test_an_upload_that_cannot_be_stored_is_told_so(server, spool):
    spool.rmdir()
    assert server.post(form(file_part())).error.code == "no_storage"


def test_a_client_that_leaves_during_its_upload_leaves_nothing(serve, held, spool):
    server, body = serve(held), form(file_part(bytes(1000)))
    with closing(server.start_post(body[:500], {"Content-Length": str(len(body))})):
        wait_until(lambda: any(spool.iterdir()))
    wait_until(lambda: server.metric(IN_FLIGHT) == 0)
    assert not any(spool.iterdir()) and not held.has_calls()


def test_scripts_and_playlists_open_nothing(server, spool, clip):
    (spool / "secret.wav").write_bytes(clip.read_bytes())  # beside the upload
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        address = f"http://127.0.0.1:{decoy.getsockname()[1]}/secret.wav"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
        for target in ("secret.wav", str(spool / "secret.wav"), address):
            for name, text in [
                ("a.m3u8", playlist.format(target)),
                ("a.ffconcat", f"ffconcat version 1.0\nfile '{target}'\n"),
            ]:
                reply = server.post(form(file_part(text.encode(), name)))
                assert (reply.status, reply.error.code) == (400, "invalid_audio")
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


@pytest.fixture(scope="module")
def lecture(samples):
    """Ten minutes: twenty windows or more, for an engine with one slot."""
    speech = np.concatenate([load_audio(sample.path) for sample in samples])
    audio = io.BytesIO()
    soundfile.write(audio, np.resize(speech, 600 * 16000), 16000, format="WAV")
    return audio.getvalue()


@pytest.fixture(scope="module")
def narrow_model(device):
    with load_model("tiny", device=device, batch_size=1) as model:
        yield model


@pytest.fixture
def windows(narrow_model, monkeypatch):
    """The windows that have been given the slot, and those that hold it or wait for it."""
    scheduler = narrow_model._engine()._batcher._scheduler
    admitted, admit = [], scheduler.admit_slots

    def admit_and_note():
        admitted.extend(slots := admit())
        return slots

    monkeypatch.setattr(scheduler, "admit_slots", admit_and_note)
    return admitted, lambda: len(scheduler._slots) + len(scheduler._waiting_slots)


def test_a_short_request_overtakes_long_ones_and_those_that_leave_free_their_slots(
    serve, narrow_model, windows, lecture, clip, spool
):
    server, (admitted, n_open) = serve(narrow_model, language="en"), windows
    streamed = server.start_post(form(file_part(lecture), stream="true"))
    plain = server.start_post(form(file_part(lecture)))
    events = streamed.getresponse()
    assert json.loads(events.readline().removeprefix(b"data: "))["delta"]

    assert b"young man" in server.post(form(file_part(clip.read_bytes()))).body
    assert server.metric(IN_FLIGHT) == 2

    for leaving in (events, streamed, plain):
        leaving.close()
    wait_until(lambda: server.metric(IN_FLIGHT) == 0 and n_open() == 0)
    assert len(admitted) < 20  # of the forty or more that were sent
    assert not any(spool.iterdir())
    assert server.metric(f'whisper_requests_total{{path="{TRANSCRIPTIONS}",status="499"}}') == 1
