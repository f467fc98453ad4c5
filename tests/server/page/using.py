"""What a user does on the page, and what they see."""

import io
import json
import os
import re

import numpy as np
import soundfile
from playwright.sync_api import expect

from tests.server.serving import wait_until

MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>"
DESKTOP, PHONE = {"width": 900, "height": 640}, {"width": 320, "height": 640}


def silence(seconds=12):
    soundfile.write(file := io.BytesIO(), np.zeros(8000 * seconds), 8000, format="wav")
    return file.getvalue()


def as_json(transcript):
    return json.dumps(transcript.to_dict()).encode()


def spoken_by(transcript, *speakers):
    for segment, speaker in zip(transcript.segments, speakers, strict=True):
        segment.speaker = speaker
    return transcript


class Tab:
    def __init__(self, page, downloads=None):
        """`downloads` is the folder to watch in a browser that tells of none, as Firefox does."""
        self._downloads = downloads
        self.page, self.press, self.type = page, page.keyboard.press, page.keyboard.type
        self.status = page.locator("#status")
        self.failure = page.locator("#failure")
        self.paragraphs = page.locator("#text p")
        self.speakers = page.locator(".speaker")
        self.cards = page.locator(".card")
        self.faults = []  # script errors, and what the page's policy has blocked, fail any test
        page.on("pageerror", lambda error: self.faults.append(error.stack or error))
        page.on("console", lambda said: "Security" in said.text and self.faults.append(said.text))
        page.on("dialog", lambda question: question.accept())

    def visit(self, server):
        self._url = server.url
        policy = self.page.goto(server.url).headers["content-security-policy"]
        assert policy.startswith("default-src 'self';")  # so a request to another site is a fault
        return self

    def forget(self):
        """Leave the page, and drop what it has stored."""
        self.page.goto(f"{self._url}/page/icon.svg")
        self.page.evaluate("""new Promise((done) => {
            sessionStorage.clear();
            indexedDB.deleteDatabase("whisper-gpu").onsuccess = () => done();
        })""")
        self.page.set_viewport_size(DESKTOP)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def give(self, files):
        """`files` maps names to contents."""
        given = [{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()]
        self.page.set_input_files("#files", given)

    def open(self, transcript, audio=None):
        """Open a saved transcript, and wait until there is nothing left to do."""
        self.give({"talk.json": as_json(transcript)} | ({"talk.wav": audio} if audio else {}))
        expect(self.status).to_contain_text("English")
        return self

    def reload(self):
        """As a user would, a moment after the last change."""
        self.wait_until_saved()
        self.page.reload()

    def wait_until_saved(self):
        script = "import('./page/storage.js').then((storage) => storage.hasUnsaved())"
        wait_until(lambda: not self.page.evaluate(script))

    def would_ask_before_leaving(self):
        return not self.page.evaluate(
            "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
        )

    def n_stored(self, *kinds):
        script = """async (kinds) => {
            const { read } = await import('./page/storage.js');
            return (await Promise.all(kinds.map((kind) => read(kind)))).flat().length;
        }"""
        return self.page.evaluate(script, list(kinds))

    def _on_text(self, text, action):
        script = f"""(text) => {{
            const field = [...document.querySelectorAll('#text p')]
                .find((p) => p.textContent.includes(text));
            const [range, start] = [new Range(), field.textContent.indexOf(text)];
            range.setStart(field.firstChild, start);
            range.setEnd(field.firstChild, start + text.length);
            {action}
        }}"""
        return self.page.evaluate(script, text)

    def select(self, text):
        action = "field.focus(); getSelection().removeAllRanges(); getSelection().addRange(range);"
        self._on_text(text, action)

    def retype(self, old, new):
        self.select(old)
        self.type(new) if new else self.press("Backspace")

    def click(self, word):
        action = """field.scrollIntoView({block: 'center'});
            return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => {
                const {x, y, width, height} = range.getBoundingClientRect();
                done([x + width / 2, y + height / 2]);
            })));"""
        self.page.mouse.click(*self._on_text(word, action))

    def selection(self):
        return self.page.evaluate("getSelection().toString()")

    def marked(self, name):
        script = """(name) => [...CSS.highlights.get(name) ?? []].map(
            (range) => range.startContainer.data.slice(range.startOffset, range.endOffset))"""
        return self.page.evaluate(script, name)

    def player(self, attribute):
        return self.page.evaluate(f"document.querySelector('audio').{attribute}")

    def download(self, button):
        """Gives the file's name and bytes. `button` is a format, or a button's whole text."""
        if not self.page.locator("#downloads").is_visible():
            self.press("Control+s")
        chosen = self.page.locator("#downloads button", has_text=button)
        file = self.downloaded_by(lambda: chosen.press("Enter"))
        self.press("Escape")
        return file

    def downloaded_by(self, action):
        if not self._downloads:
            with self.page.expect_download() as started:
                action()
            return started.value.suggested_filename, started.value.path().read_bytes()
        action()
        wait_until(
            lambda: len(names := os.listdir(self._downloads)) == 1 and self._is_whole(*names)
        )
        [path] = self._downloads.iterdir()
        content = path.read_bytes()
        path.unlink()
        return path.name, content

    def _is_whole(self, name):
        """Firefox begins with a name of eight random characters, and then one ending in .part."""
        is_draft = re.fullmatch(r"[\w-]{8}\.\w+|.*\.part", name)
        return not is_draft and (self._downloads / name).stat().st_size > 0

    def saved(self):
        return json.loads(self.download("JSON")[1])

    def words(self):
        """Each word of the downloaded JSON, with its times."""
        words = (word for segment in self.saved()["segments"] for word in segment["words"])
        return [(word["word"].strip(), word["start"], word["end"]) for word in words]
