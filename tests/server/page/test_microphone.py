"""Live captions, and the recording that is kept beside them."""

import asyncio
import io
import re

import pytest
import soundfile
from playwright.sync_api import expect

from tests.server.page.using import silence
from tests.server.serving import said, wait_until
from whisper_gpu.transcription.live import LiveUpdate

HEARD = 'whisper_audio_seconds_total{source="live"}'


class ScriptedStream:
    """Says one line, and half of the next, as soon as there is sound."""

    backlog = 0

    def __init__(self, **options):
        self._is_ended = self._is_fed = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def feed(self, pcm):
        self._is_fed = True

    def end(self):
        self._is_ended = True

    def result(self):
        return said("First line.", "second line")

    async def __aiter__(self):
        line, rest = self.result().segments
        while not self._is_fed:
            await asyncio.sleep(0.02)
        yield LiveUpdate(
            final=[*line.words, rest.words[0]],
            provisional=rest.words[1:],
            segments=[line],
            time=1,
            language="en",
        )
        while not self._is_ended:
            await asyncio.sleep(0.02)


@pytest.fixture
def scripted(held):
    held.live = ScriptedStream
    return held


def start_recording(tab):
    tab.button("Record").press("Enter")
    expect(tab.paragraphs).to_have_text("First line.")
    expect(tab.page.locator("#pending")).to_contain_text("second line")


def seconds_of(wav):
    return soundfile.info(io.BytesIO(wav)).duration


def test_speech_is_captioned_behind_a_key_and_kept(chromium_only, visit, serve, tiny_model):
    tab = visit(serve(tiny_model, api_key="s3cret/(key)=", language="en"))
    tab.page.get_by_label("API key").fill("s3cret/(key)=")
    tab.press("Enter")
    expect(tab.page.get_by_label("Language")).to_have_value("en")
    tab.button("Record").press("Enter")
    expect(tab.page.locator("#text")).to_contain_text("was not")  # while it still listens
    tab.button("Stop recording").press("Enter")
    expect(tab.status).to_contain_text("English")
    tab.reload()
    expect(tab.page.locator("#text")).to_contain_text("was not")
    expect(tab.button("Play")).to_be_visible()
    assert seconds_of(tab.download("WAV")[1]) == pytest.approx(tab.saved()["duration"], abs=0.01)


def test_a_recording_and_its_captions_outlive_the_connection(visit, serve, scripted):
    server = serve(scripted)
    tab = visit(server)
    tab.page.get_by_text("More choices").click()
    tab.page.get_by_label("Audio track").fill("1")  # left over from a film
    start_recording(tab)
    server.drop_clients()
    expect(tab.failure).to_contain_text("connection to the server was lost")
    captioned = server.metric(HEARD)
    expect(tab.status).to_have_text(re.compile(f"without captions · 0:0[{int(captioned) + 2}-9]"))
    tab.button("Stop recording").click()
    expect(tab.status).to_have_text("Failed")
    assert b"second line" in tab.download("SRT")[1]

    tab.button("Try again").click()
    call = scripted.next_call()
    assert soundfile.info(call.path).duration > captioned + 1
    assert call.options.get("audio_track") is None
    call.future.set_exception(RuntimeError("it fails again"))
    expect(tab.failure).to_contain_text("The server failed")
    expect(tab.paragraphs).to_have_text("First line. second line")
    tab.button("Try again").click()
    scripted.next_call().future.set_result(said("heard after all"))
    expect(tab.paragraphs).to_have_text("heard after all")


def test_a_reload_in_mid_recording_keeps_sound_and_captions(visit, serve, scripted):
    tab = visit(serve(scripted))
    start_recording(tab)
    wait_until(lambda: tab.n_stored("block") >= 1)
    assert tab.would_ask_before_leaving()
    tab.page.reload()
    expect(tab.failure).to_contain_text("The sound is kept")
    expect(tab.paragraphs).to_have_text("First line. second line")
    assert seconds_of(tab.download("WAV")[1]) >= 1


def test_uploads_do_not_hold_up_the_microphone_or_its_speakers(visit, serve, scripted):
    scripted.prepare = lambda *given, **named: None  # the speakers' networks are not needed
    tab = visit(serve(scripted))
    tab.give({f"{n}.wav": silence(1) for n in range(7)})
    calls = [scripted.next_call() for _ in range(4)]
    tab.page.get_by_label("Speakers").select_option("Find them")
    start_recording(tab)
    tab.button("Stop").click()

    for _ in range(4):  # the three other files, and then the recording
        calls.pop(0).future.set_result(said("a file"))
        calls.append(scripted.next_call())
    assert [call.options.get("diarize") for call in calls] == [None, None, None, True]
    expect(tab.paragraphs).to_have_text("First line. second line")
