"""No work is lost."""

import json

from playwright.sync_api import expect

from tests.server.page.using import as_json, silence, spoken_by
from tests.server.serving import said, wait_until


def test_work_outlasts_a_reload_back_a_closed_tab_and_a_restart(new_tab, serve, restart, held):
    server = serve(held)
    tab = new_tab().visit(server)
    tab.give({"a.wav": silence()})
    held.next_call().future.set_result(said("one two", "three four"))
    expect(tab.status).to_contain_text("English")
    tab.retype("two", "deux")
    tab.retype("four", "quatre")
    tab.wait_until_saved()
    assert not tab.would_ask_before_leaving()

    tab.page.reload()
    expect(tab.paragraphs).to_have_text("one deux three quatre")
    tab.page.goto(f"{server.url}/page/icon.svg")
    tab.page.go_back(wait_until="commit")
    expect(tab.paragraphs).to_have_text("one deux three quatre")
    tab.page.close()
    tab = new_tab().visit(restart(server, held))
    expect(tab.paragraphs).to_have_text("one deux three quatre")
    expect(tab.page.locator("#time")).to_have_text("0:00 / 0:12")
    tab.press("Control+z")  # the history is kept too
    tab.reload()
    expect(tab.paragraphs).to_have_text("one deux three four")
    assert not held.has_calls()


def test_leaving_in_mid_job_asks_first_and_the_job_goes_on(visit, serve, held):
    tab = visit(serve(held))
    tab.give({"a.wav": (audio := silence())})
    held.next_call().options["on_segment"](said("so far").segments[0])
    expect(tab.paragraphs).to_have_text("so far")
    tab.wait_until_saved()
    assert tab.would_ask_before_leaving()
    tab.page.reload()
    expect(tab.paragraphs).to_have_text("so far")
    call = held.next_call()
    with open(call.path, "rb") as upload:
        assert upload.read() == audio
    call.future.set_result(said("so far", "so good"))
    expect(tab.paragraphs).to_have_text("so far so good")


def test_trying_again_never_writes_over_corrections(visit, serve, restart, held):
    server = serve(held)
    tab = visit(server)
    tab.give({"a.wav": silence()})
    held.next_call().options["on_segment"](said("one two").segments[0])
    expect(tab.paragraphs).to_have_text("one two")
    server.close()
    expect(tab.failure).to_contain_text("connection to the server was lost")
    tab.retype("two", "deux")

    tab.press("Control+s")
    tab.page.locator("#formats button", has_text="SRT").click()
    expect(tab.page.locator("#download-problem")).to_contain_text("was lost")
    assert tab.downloaded_by(tab.button("Save the text").click) == ("a.txt", b"one deux\n")
    rescued = tab.download("Save to open again")[1]

    restart(server, held)
    tab.button("Try again").click()
    held.next_call().future.set_result(said("one two", "three"))
    expect(tab.paragraphs).to_have_text("one two three")
    tab.cards.last.locator(".name").click()
    expect(tab.paragraphs).to_have_text("one deux")
    tab.give({"rescued.json": rescued})
    expect(tab.page.locator("#title")).to_have_text("rescued.json")
    expect(tab.paragraphs).to_have_text("one deux")


def test_removing_can_be_undone_and_deleting_leaves_nothing(visit, serve, held):
    tab = visit(serve(held))
    tab.give({f"{name}.json": as_json(said(name)) for name in ("a", "b", "c")})
    expect(tab.cards.locator(".status")).to_have_text(["0:01 · English"] * 3)
    tab.button("Remove a.json").dblclick()
    expect(tab.page.locator(".removed .name")).to_have_text(["a.json"])
    expect(tab.paragraphs).to_have_text("b")
    tab.button("Undo removing a.json").click()
    expect(tab.paragraphs).to_have_text("a")
    tab.retype("a", "A")
    tab.button("Remove c.json").click()
    tab.press("Control+z")  # takes back the removal, and not the correction
    assert tab.page.locator(".removed").count() == 0
    tab.button("a.json").click()
    expect(tab.paragraphs).to_have_text("A")

    tab.give({"d.wav": silence()})
    call = held.next_call()
    tab.button("Remove d.wav").press("Enter")
    wait_until(call.future.cancelled)
    tab.press("Enter")  # the focus is on Undo
    held.next_call()
    for name in ("Remove d.wav", "Delete now: d.wav", "Remove b.json"):
        tab.button(name).click()
    tab.reload()
    expect(tab.cards.locator(".name")).to_have_text(["a.json", "c.json"])
    wait_until(lambda: tab.n_stored("about", "lines", "file") == 4)

    tab.button("Delete everything").click()
    tab.button("Delete").click()
    expect(tab.cards).to_have_count(0)
    tab.wait_until_saved()
    assert tab.n_stored("about", "lines", "edit", "file", "block") == 0


def test_full_storage_is_said_and_the_text_is_saved_first(tab_on_disk, serve, held):
    server, tab = serve(held), tab_on_disk
    quota = {"origin": server.url, "quotaSize": 1_500_000}
    tab.page.context.new_cdp_session(tab.page).send("Storage.overrideQuotaForOrigin", quota)
    tab.visit(server).give({"a.wav": silence(120)})
    call = held.next_call()
    expect(tab.page.locator("#storage-problem")).to_contain_text("full, so a recording's sound")
    call.future.set_result(said("heard"))
    # The large file is no longer needed once there is the text, and a small copy to play.
    expect(tab.page.locator("#storage-problem")).to_be_hidden()
    tab.reload()
    expect(tab.paragraphs).to_have_text("heard")
    expect(tab.page.locator("#time")).to_have_text("0:00 / 2:00")


def test_the_page_works_and_warns_where_storage_is_refused(new_tab, server):
    refusal = """for (const name of ["indexedDB", "sessionStorage"]) Object.defineProperty(
        window, name, { get() { throw new DOMException("blocked", "SecurityError"); } });"""
    tab = new_tab()
    tab.page.add_init_script(refusal)
    tab.visit(server)
    expect(tab.page.locator("#storage-problem")).to_contain_text("refuses to store")
    tab.open(said("one two")).retype("two", "deux")
    assert tab.download("TXT")[1] == b"one deux\n"
    assert tab.would_ask_before_leaving()


def test_two_tabs_do_not_write_over_each_other(new_tab, serve, held):
    server = serve(held)
    first = new_tab().visit(server)
    first.give({"a.wav": silence()})
    call = held.next_call()
    second = new_tab().visit(server)
    expect(second.page.locator("#elsewhere-busy")).to_be_visible()
    call.future.set_result(said("one two"))
    expect(first.status).to_contain_text("English")
    first.retype("two", "deux")
    first.wait_until_saved()

    second.button("Open them here").click()
    expect(second.paragraphs).to_have_text("one deux")
    expect(first.paragraphs).to_be_hidden()
    assert not held.has_calls()


def test_a_saved_json_opens_again_with_its_audio(visit, serve, held):
    tab = visit(serve(held)).open(spoken_by(said("one two", "three"), "Ana", "Ben"))
    tab.retype("two", "deux")
    saved = tab.download("JSON")[1]
    tab.give({"edited.json": saved.decode().encode("utf-16"), "other name.wav": silence(3)})
    expect(tab.page.locator("#time")).to_have_text("0:00 / 0:03")
    expect(tab.paragraphs).to_have_text(["one deux", "three"])
    assert tab.saved() == json.loads(saved)

    tab.button("talk.json").click()
    for content, place, message in [
        (b"no audio", "#failure", "The sound cannot be played"),
        (silence(12), "#remarks", "check that they belong together"),
    ]:
        tab.reload()  # a driven Firefox opens an input's chooser only once
        with tab.page.expect_file_chooser() as chooser:
            tab.button("Choose its audio").click()
        chooser.value.set_files({"name": "wrong.wav", "mimeType": "", "buffer": content})
        expect(tab.page.locator(place)).to_contain_text(message)
    assert not held.has_calls()

    tab.give({"clip.json": b'{"title": "not a transcript"}', "clip.wav": silence(1)})
    expect(tab.failure).to_contain_text("Try again to transcribe clip.wav instead")
    tab.button("Try again").click()
    held.next_call().future.set_result(said("heard"))
    expect(tab.paragraphs).to_have_text("heard")
