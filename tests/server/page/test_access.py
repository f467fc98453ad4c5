"""The page by keyboard alone, at a phone's width, and under axe-core's rules."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.server.page.using import PHONE, silence, spoken_by
from tests.server.serving import said


def tab_to(tab, name, key="Tab"):
    script = "(focused => focused.ariaLabel ?? focused.textContent)(document.activeElement).trim()"
    for _ in range(30):
        tab.press(key)
        if tab.page.evaluate(script) == name:
            return
    pytest.fail(f"{key} does not reach {name}")


def test_a_transcript_is_finished_by_keyboard_alone_on_a_phone(visit, server):
    tab = visit(server)
    tab.page.set_viewport_size(PHONE)
    tab.open(spoken_by(said("one " * 12 + "two", "three", "four"), "A", "B", "A"), silence(15))
    tab_to(tab, "A at 0:00")
    for key in ["Control+End", "ArrowUp", "Home", "ArrowLeft"]:
        tab.press(key)
    tab.type("!")
    for key in ["ArrowDown", "End", "ArrowRight"]:
        tab.press(key)
    tab.type("¿")
    tab_to(tab, "Rename A", "Shift+Tab")
    tab.press("Enter")
    tab.type("Ana\n")
    tab.press("Tab")  # the text is one stop, however long it is
    expect(tab.button("Play")).to_be_focused()
    tab_to(tab, "Download", "Shift+Tab")
    tab.press("Enter")
    _, content = tab.downloaded_by(lambda: tab.press("Enter"))
    assert content.decode() == f"Ana: {'one ' * 12}two!\nB: three\nAna: ¿four\n"
    for box in ("html", "#workspace", "#downloads"):
        assert tab.page.locator(box).evaluate("box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing(visit, serve, held, scheme):
    tab = visit(serve(held, api_key="key"))
    page, axe = tab.page, Axe()
    page.evaluate("(scheme) => (document.documentElement.style.colorScheme = scheme)", scheme)
    if scheme == "dark":
        page.set_viewport_size(PHONE)
    page.evaluate(axe.axe_script)

    def check():
        violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        assert [(v["id"], [node["target"] for node in v["nodes"]]) for v in violations] == []

    page.get_by_text("More choices").click()
    expect(page.get_by_label("API key")).to_be_visible()
    check()
    page.get_by_label("API key").fill("key")
    tab.press("Enter")
    tab.give({"waits.wav": silence(1), "fails.json": b"{", "removed.json": b"{"})
    tab.button("Remove removed.json").click()
    tab.open(spoken_by(said(*"abcdef", warnings=["a warning"]), *"ABCDEF"), silence(6))
    tab.press("Control+f")
    check()
    if scheme == "light":
        for opener in ("Download", "Rename A", "Change speaker", "Keys", "Delete everything"):
            tab.button(opener).click()
            check()
            tab.press("Escape")
