"""From files and choices to text, and what can go wrong on the way."""

from playwright.sync_api import expect

from tests.server.page.using import MARKUP, PHONE, as_json, silence, spoken_by
from tests.server.serving import said, wait_until
from whisper_gpu import AudioError, formats, load_model


def test_a_file_is_transcribed_corrected_and_downloaded(visit, server, clip):
    tab = visit(server)
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Choose files").press("Enter")
    chooser.value.set_files({"name": "Über.talk.wav", "mimeType": "", "buffer": clip.read_bytes()})
    expect(tab.status).to_have_text("0:02 · English")
    tab.retype("young", "old")
    for format in formats.FORMATS:
        name, content = tab.download(format.upper())
        assert (name, b"old man" in content) == (f"Über.talk.{format}", True)
    offered = tab.page.locator("#formats b").all_text_contents()
    assert offered == [name.upper() for name in formats.EVERY_FORMAT if name != "rttm"]


def test_only_what_the_model_can_do_is_offered(visit, serve, distilled, device):
    with load_model(distilled, device) as model:
        page = visit(serve(model)).page
        languages = page.get_by_label("Language").locator("option")
        expect(languages).to_have_count(1 + 99)
        assert "Cantonese" not in languages.all_text_contents()
        expect(page.get_by_label("Output").locator("option")).to_have_text(["As spoken"])


def test_a_card_keeps_its_choices_and_automatic_detects(visit, serve, held):
    tab = visit(serve(held, language="German"))
    page = tab.page
    expect(page.get_by_label("Language")).to_have_value("de")
    page.get_by_label("Language").select_option("Automatic")
    page.get_by_text("More choices").click()
    page.get_by_label("Output").select_option("In English")
    page.get_by_label("Speakers").select_option("3 people")
    page.get_by_label("Names and terms").fill("Kovač, Ana")
    page.get_by_label("Spellings").fill("colour => color\n\ngrey => gray")
    held.prepare = lambda *given, **named: None  # the speakers' networks are not needed
    tab.give({"a.wav": silence()})
    first = held.next_call()
    first.future.set_exception(AudioError(f"it says {MARKUP}"))
    expect(tab.failure).to_have_text(f"It says {MARKUP}.")

    page.get_by_label("Language").select_option("French")
    page.get_by_label("Speakers").select_option("No labels")
    tab.reload()
    expect(page.get_by_label("Language")).to_have_value("fr")
    assert page.get_by_label("Output").is_visible()  # a choice that lasts is not folded away
    tab.button("Try again").click()
    for call in (first, held.next_call()):
        wanted = {"language": "auto", "task": "translate", "diarize": True, "num_speakers": 3}
        assert wanted.items() <= call.options.items()
        assert "Kovač" in str(call.options["hotwords"])
        assert call.options["replace"] == [("colour", "color"), ("grey", "gray")]


def test_text_and_progress_show_as_they_come_and_stay_text(visit, serve, held):
    tab, name = visit(serve(held)), "<b>" + "long" * 30 + '"&amp;.wav'
    tab.page.set_viewport_size(PHONE)
    tab.give({name: silence()})
    call, transcript = held.next_call(), said(f"{MARKUP} {'wide' * 40}", warnings=[MARKUP])
    call.options["on_segment"](transcript.segments[0])
    call.options["on_progress"](1, 4)
    expect(tab.page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    expect(tab.paragraphs).to_contain_text(MARKUP)
    expect(tab.paragraphs).to_have_attribute("contenteditable", "false")

    transcript.segments[0].speaker = MARKUP
    call.future.set_result(transcript)
    expect(tab.page.locator("#remarks")).to_contain_text(MARKUP)
    expect(tab.speakers).to_have_text(MARKUP)
    expect(tab.page.locator("#title")).to_have_text(name)
    assert tab.page.locator("#app img, #app b").count() == 0
    for box in ("html", "#text", "#workspace"):
        assert tab.page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_download_has_what_came_while_its_dialog_was_open(visit, serve, held):
    tab = visit(serve(held))
    tab.give({"a.wav": silence(2)})
    call = held.next_call()
    call.options["on_segment"](said("one").segments[0])
    expect(tab.paragraphs).to_have_text("one")
    tab.press("Control+s")
    call.future.set_result(spoken_by(said("one", "two"), "Ana", "Ben"))
    expect(tab.status).to_contain_text("English")
    saved = tab.saved()
    assert (saved["text"], saved["language"]) == (" one two", "en")
    assert [segment["speaker"] for segment in saved["segments"]] == ["Ana", "Ben"]


def test_a_dropped_folder_gives_its_recordings_in_view(chromium_only, visit, serve, held, tmp_path):
    names = ["b10.wav", "b9.wav", "deep/c.WAV", "notes.txt", "other.json", "._b9.wav", ".git/d.wav"]
    for name in names:
        (path := tmp_path / "talks" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(silence(1))
    (tmp_path / "talks" / "b9.json").write_bytes(as_json(said("done before")))
    (tmp_path / "empty").mkdir()
    tab = visit(serve(held))
    tab.page.set_viewport_size(PHONE)
    tab.open(said("first"))
    devtools = tab.page.context.new_cdp_session(tab.page)

    def drop(folder):
        data = {"items": [], "files": [str(tmp_path / folder)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})

    tab.page.evaluate("scrollTo(0, 9999)")
    drop("talks")
    expect(tab.cards.locator(".name")).to_have_text(["b9.wav", "b10.wav", "c.WAV", "talk.json"])
    expect(tab.page.locator("#title")).to_have_text("b9.wav")
    expect(tab.page.locator("#title")).to_be_in_viewport()
    expect(tab.paragraphs).to_have_text("done before")
    drop("empty")
    expect(tab.page.locator("#problem")).to_contain_text("no audio or video in that folder")
    expect(tab.page.locator("#problem")).to_be_in_viewport()


def test_a_new_file_is_seen_from_far_down_a_long_list(visit, server):
    tab, saved = visit(server), as_json(said("one"))
    tab.give({f"{n}.json": saved for n in range(16)})
    expect(tab.cards.locator(".status")).to_have_text(["0:01 · English"] * 16)
    tab.cards.last.scroll_into_view_if_needed()
    expect(tab.cards.first).not_to_be_in_viewport()
    tab.give({"new.json": saved})
    expect(tab.button("new.json")).to_be_in_viewport()

    # On a phone the list and the transcript do not fit together, so the transcript is shown.
    tab.page.set_viewport_size(PHONE)
    tab.cards.nth(5).evaluate("card => card.scrollIntoView()")
    expect(title := tab.page.locator("#title")).not_to_be_in_viewport()
    tab.give({"newer.json": saved})
    expect(title).to_have_text("newer.json")
    expect(title).to_be_in_viewport()


def test_the_servers_limits_are_explained_or_waited_out(visit, serve, held):
    tab = visit(serve(held, max_upload_mb=0.1, max_queue=1))
    tab.give({"large.wav": silence(12)})
    expect(tab.failure).to_contain_text("limit of 0.1 MB")
    tab.give({"small.wav": silence(1)})  # its text and its sound need a place each
    held.next_call().future.set_result(said("heard"))
    expect(tab.status).to_have_text("0:01 · English")


def test_a_new_key_is_asked_for_and_the_work_goes_on(visit, serve, restart, held):
    server = serve(held, api_key="s3cret/(key)=")
    tab = visit(server)

    def unlock(key):
        tab.page.get_by_label("API key").fill(key)
        tab.press("Enter")

    for wrong in ("wröng", "wrong"):
        unlock(wrong)
        expect(tab.page.locator("#key-problem")).to_contain_text("not this server's key")
    unlock("s3cret/(key)=")
    expect(tab.page.locator("#model")).to_have_text("tiny")

    server = restart(server, held, api_key="second")
    tab.give({"a.wav": silence()})
    expect(tab.page.locator("#key-problem")).to_contain_text("key has changed")
    unlock("second")
    held.next_call().future.set_result(said("it went on"))
    expect(tab.status).to_contain_text("English")

    restart(server, held, api_key="third")
    tab.press("Control+s")
    tab.page.locator("#formats button", has_text="TXT").click()
    assert tab.downloaded_by(lambda: unlock("third")) == ("a.txt", b"it went on\n")


def test_a_server_that_stops_answering_is_noticed(new_tab, serve, held):
    server, tab = serve(held), new_tab()
    tab.page.clock.install()
    tab.visit(server).give({"a.wav": silence()})
    call, transcript = held.next_call(), said("one two", "three four")
    for segment in transcript.segments:
        call.options["on_segment"](segment)
    expect(tab.paragraphs).to_have_text("one two three four")
    expect(tab.button("Play")).to_be_visible()

    tab.page.clock.fast_forward(31_000)  # the server is there, but the job may be stuck
    expect(tab.status).to_contain_text("no news from the server")
    expect(tab.button("Try again")).to_be_visible()
    call.options["on_progress"](1, 4)
    expect(tab.status).to_have_text("Transcribing · 25%")
    expect(tab.button("Try again")).to_be_hidden()

    with server.frozen():
        tab.page.clock.fast_forward(31_000)
        tab.page.clock.fast_forward(11_000)
        expect(tab.failure).to_contain_text("stopped answering")
    wait_until(call.future.cancelled)
    tab.button("Try again").click()
    call = held.next_call()
    call.options["on_segment"](said("uno dos").segments[0])
    call.options["on_progress"](2, 4)
    expect(tab.status).to_contain_text("50%")
    expect(tab.paragraphs).to_have_text("one two three four")  # until the new text has caught up
    call.future.set_result(said("uno dos", "tres"))
    expect(tab.paragraphs).to_have_text("uno dos tres")
