"""A real browser on a real server: the Chromium on PATH or, with PAGE_BROWSER=firefox-esr, that."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.page.using import DESKTOP, Tab
from tests.server.serving import PATIENCE

# The shell is Chromium without its windows, and takes far less time to run.
_SHELL = "chromium-headless-shell"
PROGRAM = os.environ.get("PAGE_BROWSER") or (_SHELL if shutil.which(_SHELL) else "chromium")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "browser.download.alwaysOpenPanel": False,  # it would take the keyboard
    "browser.sessionhistory.max_total_viewers": 0,  # Playwright loses a page that Back revives
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads") if "firefox" in PROGRAM else None


@pytest.fixture(scope="module")
def browser(clip, downloads):
    """It ends with its module, since no `asyncio.run` can start while Playwright's loop is open."""
    if not (path := shutil.which(PROGRAM)):
        pytest.skip(f"needs {PROGRAM} on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        if "firefox" in PROGRAM:  # this channel drives an unpatched Firefox, by WebDriver BiDi
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=path,
                downloads_path=downloads,
                firefox_user_prefs=FIREFOX_PREFERENCES,
            )
        else:
            flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={clip}"]
            yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def chromium_only():
    if "firefox" in PROGRAM:
        pytest.skip("needs Chromium's DevTools protocol, or its microphone that plays a file")


@contextmanager
def profile(browser):
    with browser.new_context(viewport=DESKTOP) as context:
        context.set_default_timeout(1000 * PATIENCE)
        yield context


@pytest.fixture(scope="module")
def shared_tab(browser, downloads):
    """Opening a tab costs more than most tests do, so those that can take turns in one."""
    with profile(browser) as context:
        yield Tab(context.new_page(), downloads)


@pytest.fixture
def visit(shared_tab, serve):
    """Opens a server's page. It asks for `serve`, so as to tidy up before the servers close."""
    yield shared_tab.visit
    shared_tab.forget()
    faults, shared_tab.faults = shared_tab.faults, []
    assert not faults


@pytest.fixture
def new_tab(browser, downloads, serve):
    """Opens tabs in a profile that is the test's own."""
    tabs = []
    with profile(browser) as context:
        yield lambda: tabs.append(Tab(context.new_page(), downloads)) or tabs[-1]
    assert not [fault for tab in tabs for fault in tab.faults]


@pytest.fixture
def tab_on_disk(chromium_only, browser, serve, tmp_path):
    """The other profiles are in memory, where even a write that is refused uses up the quota."""
    program = {"executable_path": shutil.which(PROGRAM), "args": CHROMIUM_FLAGS}
    with browser.browser_type.launch_persistent_context(tmp_path, **program) as context:
        context.set_default_timeout(1000 * PATIENCE)
        yield (tab := Tab(context.pages[0]))
    assert not tab.faults


@pytest.fixture
def restart(serve):
    """Stops a server, and starts another at its address."""

    def again(server, model, **settings):
        server.close()
        return serve(model, port=server.port, **settings)

    return again
