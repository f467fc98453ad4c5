"""The routes that only the page calls."""

import io
import json

import numpy as np
import pytest
import soundfile

from tests.server.serving import FORM_TYPE, file_part, form, said, wait_until
from whisper_gpu import formats, load_audio
from whisper_gpu.transcript import Transcript

SOUND, CONVERT = "/page/sound", "/page/convert"


def post(server, path, data, name="a.wav", **fields):
    return server.request("POST", path, form(file_part(data, name), **fields), FORM_TYPE)


def test_the_sound_is_on_the_clock_of_the_recording(server, clip, spool):
    original = load_audio(clip)
    copy = load_audio(post(server, SOUND, clip.read_bytes()).body)
    assert len(copy) == pytest.approx(len(original), abs=320)
    middle = original[8000:-8000]
    lag = np.correlate(copy[7000 : len(original) - 7000], middle).argmax() - 1000
    assert abs(lag) <= 16  # a millisecond
    wait_until(lambda: not list(spool.iterdir()))


@pytest.mark.parametrize("name", [*formats.FORMATS, "rttm"])
def test_a_download_is_what_convert_writes(server, tmp_path, name):
    transcript = said("one two", "three")
    for segment in transcript.segments:
        segment.speaker = "Ana"
    transcript.save(saved := tmp_path / "talk.json")
    Transcript.load(saved).save(converted := tmp_path / "converted" / f"talk.{name}")
    reply = post(server, CONVERT, saved.read_bytes(), "talk.json", format=name)
    assert reply.body == converted.read_bytes()


def test_bad_input_is_refused_by_its_name(server, monkeypatch):
    soundfile.write(nothing := io.BytesIO(), np.zeros(0), 16_000, format="wav")
    unlabelled = json.dumps(said("one").to_dict()).encode()
    for path, data, fields, cause in [
        (SOUND, b"no audio", {}, "cannot read mine"),
        (SOUND, nothing.getvalue(), {}, "mine"),
        (CONVERT, b"{", {}, "cannot open mine: not valid JSON"),
        (CONVERT, b'{"title": 1}', {}, "is this a Whisper result?"),
        (CONVERT, unlabelled, {"format": "rttm"}, "rttm needs speakers"),
        (CONVERT, unlabelled, {"format": "../exe"}, "format cannot be"),
    ]:
        reply = post(server, path, data, "mine", **fields)
        assert (reply.status, cause in reply.error.message) == (400, True), reply.body
    monkeypatch.setattr("whisper_gpu.server.page_routes._MAX_TRANSCRIPT_MB", 1e-5)
    assert post(server, CONVERT, unlabelled).status == 413


@pytest.mark.parametrize(
    ("settings", "path", "code"),
    [
        ({"api_key": "key"}, SOUND, "invalid_api_key"),
        ({"api_key": "key"}, CONVERT, "invalid_api_key"),
        ({"api_key": "key"}, "/page/setup", "invalid_api_key"),
        ({"max_upload_mb": 0.09}, CONVERT, "file_too_large"),
        ({"max_audio_seconds": 1}, SOUND, "audio_too_long"),
    ],
)
def test_the_key_and_the_limits_hold(serve, held, clip, settings, path, code):
    data = b"a" if "api_key" in settings else clip.read_bytes()
    assert post(serve(held, **settings), path, data).error.code == code


def test_they_share_the_queue(serve, held):
    server = serve(held, max_queue=1)
    waiting = server.start_post(form(file_part()))
    held.next_call()
    assert [post(server, path, b"a").status for path in (SOUND, CONVERT)] == [429, 429]
    waiting.close()
