"""The page, in the Chromium on PATH."""

import json
import re
import shutil

import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.server.serving import PATIENCE, said, wait_until
from whisper_gpu import AudioError, load_model

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>"
PHONE = {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def browser(clip):
    expect.set_options(timeout=1000 * PATIENCE)
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={clip}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def visit(browser):
    """Opens a server's page, and fails the test on any script error or request to elsewhere."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE)

        def open_page(server):
            page, own = context.new_page(), (server.url, f"blob:{server.url}", "data:")
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
            page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
            page.goto(server.url)
            return page

        yield open_page
    assert not faults


def choose(page, name, content):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files({"name": name, "mimeType": "audio/wav", "buffer": content})


def download(page, format):
    with page.expect_download() as started:
        page.get_by_role("link", name=format).press("Enter")
    return started.value


def player(page, attribute):
    return page.locator("audio").evaluate(f"audio => audio.{attribute}")


def test_a_file_is_transcribed_played_and_downloaded(visit, server, clip):
    page = visit(server)
    choose(page, "Über.talk.wav", clip.read_bytes())
    expect(page.get_by_role("status")).to_have_text("0:02 · English")
    expect(page.locator(".transcript")).to_contain_text("young man")

    saved = {name: download(page, name) for name in ("txt", "srt", "vtt", "tsv", "json")}
    for name, file in saved.items():
        assert file.suggested_filename == f"Über.talk.{name}"
        assert "young man" in file.path().read_text()
    words = json.loads(saved["json"].path().read_text())["segments"][0]["words"]

    expect(page.locator("audio")).to_be_visible()
    page.locator(".word").nth(2).click()
    expect(page.locator("[aria-current]")).to_have_text(words[-1]["word"].strip())  # it plays on
    assert player(page, "played.start(0)") == pytest.approx(words[2]["start"], abs=0.01)


def test_translation_is_not_offered_with_a_model_that_cannot(visit, serve, distilled, device):
    with load_model(distilled, device) as model:
        page = visit(serve(model))
        expect(page.get_by_label("Output")).to_be_disabled()
        expect(page.locator("#task option")).to_have_text(["As spoken"])


def test_text_and_progress_show_as_they_come_and_stay_text(visit, serve, held, clip):
    page, name = visit(serve(held)), "<b>" + "long" * 30 + '"&amp;.wav'
    page.set_viewport_size(PHONE)
    page.get_by_label("Language").select_option("German")
    page.get_by_label("Output").select_option("In English")
    choose(page, name, clip.read_bytes())
    call, transcript = held.next_call(), said(f"{MARKUP} {'wide' * 40}", warnings=[MARKUP])
    assert (call.options["language"], call.options["task"]) == ("de", "translate")

    call.options["on_segment"](transcript.segments[0])
    call.options["on_progress"](1, 4)
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    expect(page.locator(".word").first).to_have_text(MARKUP)
    call.future.set_result(transcript)
    expect(page.locator(".warnings")).to_contain_text(MARKUP)
    expect(page.get_by_role("heading", level=2)).to_have_text(name)
    assert page.locator("article img, article b").count() == 0
    for box in ("html", ".transcript"):
        assert page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth")


def test_the_keyboard_reaches_and_steers_the_transcript(visit, serve, held, samples):
    page = visit(serve(held))
    choose(page, "a.wav", samples[0].path.read_bytes())
    call, transcript = held.next_call(), said("one two", "three four five")
    for segment in transcript.segments:
        call.options["on_segment"](segment)
    call.future.set_result(transcript)
    expect(page.locator("audio")).to_be_visible()
    page.get_by_role("link", name="txt").focus()
    page.keyboard.press("Shift+Tab")
    for key, word, seconds in [
        ("ArrowRight", "one", 0),
        ("ArrowDown", "three", 2),
        ("ArrowLeft", "two", 1),
        ("End", "five", 4),
        ("ArrowUp", "one", 0),
    ]:
        page.keyboard.press(key)
        expect(page.locator("[aria-current]")).to_have_text(word)
        assert player(page, "currentTime") == pytest.approx(seconds, abs=0.01)
    page.keyboard.press("Space")
    wait_until(lambda: player(page, "currentTime") > 0.1)
    page.keyboard.press("Space")
    assert player(page, "paused")


def test_dropped_files_can_fail_be_tried_again_and_be_removed(visit, serve, held):
    page = visit(serve(held, max_upload_mb=0.001))
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    files = page.evaluate_handle(
        """() => {
            const files = new DataTransfer();
            files.items.add(new File(["a"], "small.wav"));
            files.items.add(new File(["a".repeat(2000)], "large.wav"));
            return files;
        }"""
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    small, large = (page.get_by_role("article", name=name) for name in ("small.wav", "large.wav"))
    expect(large.get_by_role("alert")).to_contain_text("limit of 0.001 MB")
    held.next_call().future.set_exception(AudioError(f"it says {MARKUP}"))
    expect(small.get_by_role("alert")).to_have_text(f"It says {MARKUP}.")

    small.get_by_role("button", name="Try again").click()
    call = held.next_call()
    small.get_by_role("button", name="Remove").click()
    wait_until(call.future.cancelled)
    expect(page.get_by_role("article")).to_have_count(1)


def test_the_microphone_is_captioned_behind_a_key(visit, serve, tiny_model):
    page = visit(serve(tiny_model, api_key="s3cret/(key)=", language="en"))
    for key, outcome in [("wröng", "not this server's key"), ("s3cret/(key)=", "microphone")]:
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(outcome, use_inner_text=True)

    page.get_by_role("button", name="Use the microphone").press("Enter")
    expect(page.locator(".transcript")).to_contain_text("young man")  # while it still listens
    page.get_by_role("button", name="Stop recording").press("Enter")
    expect(page.get_by_role("status")).to_have_text(re.compile("English"))
    transcript = json.loads(download(page, "json").path().read_text())
    assert page.locator(".line p").all_inner_texts() == [
        segment["text"].strip() for segment in transcript["segments"]
    ]
    sound = soundfile.info(download(page, "wav").path())
    assert sound.duration == pytest.approx(transcript["duration"], abs=0.01)
    expect(page.locator("audio")).to_be_visible()


def test_a_recording_outlives_its_captions(visit, serve, held):
    server = serve(held)
    page = visit(server)
    page.get_by_role("button", name="Use the microphone").click()
    wait_until(lambda: server.metric('whisper_audio_seconds_total{source="live"}') > 0.2)
    server.drop_clients()
    expect(page.get_by_role("alert")).to_contain_text("connection to the server was lost")
    page.get_by_role("button", name="Try again").click()
    call = held.next_call()
    assert soundfile.info(call.path).duration > 0.2
    call.future.set_result(said("heard after all"))
    expect(page.get_by_role("link", name="wav")).to_be_visible()
