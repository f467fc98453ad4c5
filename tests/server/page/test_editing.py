"""Correcting words and speakers."""

import json
import random

from playwright.sync_api import expect

from tests.server.page.using import silence, spoken_by
from tests.server.serving import said, wait_until
from whisper_gpu.results import Segment, Turn, Word
from whisper_gpu.transcript import Transcript


def test_edited_words_keep_or_share_their_times(visit, server, tmp_path):
    tab = visit(server).open(said("aa bb cc dd ee", "ff gg hh", "ii jj", "kk ll"))
    tab.retype("bb", "")
    tab.type("Bee,")  # deleted first, and then typed again
    tab.retype("cc", "sea see")
    tab.retype("dd ee", "deedee")
    tab.retype("gg", "gg oo")
    tab.retype("jj kk", "jay kay")  # across the end of a line
    tab.retype(" ll", "")
    expect(tab.paragraphs).to_have_text("aa Bee, sea see deedee ff gg oo hh ii jay kay")
    times = {word: (start, end) for word, start, end in tab.words()}
    assert times["aa"] == (0, 1)
    assert times["Bee,"] == (1, 2)
    assert (times["sea"][0], times["deedee"][1]) == (2, 5)
    assert (times["gg"], times["oo"], times["hh"]) == ((6, 6.5), (6.5, 7), (7, 8))
    assert (times["jay"][0], times["kay"][1]) == (9, 12)

    (saved := tmp_path / "talk.json").write_bytes(tab.download("JSON")[1])
    transcript = Transcript.load(saved)
    assert not transcript.warnings + transcript.notes
    transcript.save(converted := tmp_path / "talk.srt")
    assert tab.download("SRT")[1] == converted.read_bytes()


def test_words_do_not_take_the_times_of_a_deleted_sentence_that_was_alike(visit, server):
    tab = visit(server).open(said("So we stop.", "So we go on.", "Carry on.", "Bye"))
    tab.retype("So we stop. ", "")
    tab.retype(" Carry on.", "")
    starts = [(word, start) for word, start, _ in tab.words()]
    assert starts == [("So", 3), ("we", 4), ("go", 5), ("on.", 6), ("Bye", 9)]


def test_any_edits_leave_a_sound_transcript_and_can_be_undone(visit, server):
    transcript = said("It's an ill-disposed man.", "Zwei 1,5 «mots» ici", "你好 世界。", "the end")
    tab, rng = visit(server).open(transcript), random.Random(0)
    original, before = tab.paragraphs.text_content(), tab.saved()
    text, steps = original, []
    for _ in range(150):
        start = rng.randrange(len(text) + 1)
        stop = min(len(text), start + rng.choice([0, 0, 1, 2, 9]))
        put = rng.choice(["", " ", "x", " new", "界", "-", ". ", " a b "])
        text = text[:start] + put + text[stop:]
        steps.append([start, stop, put])
    script = """(field, steps) => {
        field.focus();
        for (const [start, stop, put] of steps) {
            getSelection().setBaseAndExtent(field.firstChild, start, field.firstChild, stop);
            if (put) document.execCommand("insertText", false, put);
            else if (stop > start) document.execCommand("delete");
        }
    }"""
    tab.paragraphs.evaluate(script, steps)
    tab.reload()
    expect(tab.paragraphs).to_have_js_property("textContent", text)
    saved = tab.saved()
    assert saved["text"].split() == text.split()
    assert not saved["warnings"] + saved["notes"]
    words = [word for segment in saved["segments"] for word in segment["words"]]
    assert "".join(word["word"] for word in words) == saved["text"]
    times = [word[edge] for word in words for edge in ("start", "end")]
    assert times == sorted(times)

    tab.button("Undo").evaluate("undo => { for (let n = 0; n < 150; n++) undo.click(); }")
    assert tab.saved() == before


def test_undo_takes_back_a_burst_of_typing_or_a_paste(visit, server):
    tab = visit(server).open(said("one two", "three"))
    tab.page.evaluate("performance.now = () => 0")  # a busy machine must not break up a burst
    tab.retype("two", "deux")
    tab.select("three")
    tab.page.keyboard.insert_text("<b>3</b>\nlines")
    expect(tab.paragraphs).to_have_js_property("textContent", "one deux <b>3</b> lines")
    tab.press("Control+a")
    tab.press("Backspace")
    expect(tab.paragraphs).to_have_js_property("textContent", "")
    for key, text in [
        ("Control+z", "one deux <b>3</b> lines"),
        ("Control+z", "one deux three"),
        ("Control+z", "one two three"),
        ("Control+Shift+z", "one deux three"),
    ]:
        tab.press(key)
        expect(tab.paragraphs).to_have_text(text)
    tab.type("!")  # the caret is where the change was
    expect(tab.paragraphs).to_have_text("one deux! three")


def test_chinese_is_typed_through_an_input_method(chromium_only, visit, server):
    words = [Word(word, n, n + 1, 0.9) for n, word in enumerate(["今天", "天汽", "很好。"])]
    transcript = said("x")
    transcript.segments = [Segment(start=0, end=3, text="今天天汽很好。", words=words)]
    transcript.text = "今天天汽很好。"
    tab = visit(server).open(transcript)
    tab.select("汽")
    devtools = tab.page.context.new_cdp_session(tab.page)
    for typed in ("q", "qi"):
        caret = {"selectionStart": len(typed), "selectionEnd": len(typed)}
        devtools.send("Input.imeSetComposition", {"text": typed, **caret})
    devtools.send("Input.insertText", {"text": "气"})
    assert tab.words() == [("今天", 0, 1), ("天气", 1, 2), ("很好。", 2, 3)]


def test_another_programs_transcript_is_edited_too(visit, server):
    segments = [{"start": 0, "end": 2, "text": "No word"}, {"start": 2, "end": 4, "text": "times."}]
    tab = visit(server)
    tab.give({"whisperx.json": json.dumps({"segments": segments}).encode()})
    expect(tab.paragraphs).to_have_text("No word times.")
    tab.retype("word", "single")
    saved = tab.saved()["segments"]
    assert [(s["text"], s["end"], "words" in s) for s in saved] == [
        ("No single", 2, False),
        (" times.", 4, False),
    ]


def test_one_key_goes_to_the_next_doubtful_word(visit, server):
    transcript = spoken_by(said("sure shaky, sure", "sure sure vague"), "Ana", "Ben")
    transcript.segments[0].words[1].probability = transcript.segments[1].words[2].probability = 0.2
    tab = visit(server).open(transcript, silence())
    wait_until(lambda: tab.marked("doubtful") == ["shaky,", "vague"])
    for key, word in [("F8", "shaky"), ("F8", "vague"), ("F8", "shaky"), ("Shift+F8", "vague")]:
        tab.press(key)
        assert tab.selection() == word
    wait_until(lambda: tab.player("played.length") and tab.player("currentTime") > 4)
    tab.type("clear")
    tab.press("F8")
    tab.type("firm")
    expect(tab.paragraphs).to_have_text(["sure firm, sure", "sure sure clear"])
    assert tab.marked("doubtful") == []
    tab.press("F8")
    expect(tab.page.locator("#announcement")).to_have_text("No doubtful words are left")


def test_find_and_replace(visit, server):
    lines = "Jon met jonquil and", "Jon (again) and", "Jon"
    tab = visit(server).open(spoken_by(said(*lines), "Ana", "Ana", "Ben"))
    page, count = tab.page, tab.page.locator("#count")
    tab.press("Control+f")
    for sought, found in [("(a", "1 of 1"), ("and jon", "1 of 1"), ("x", "Not found")]:
        page.get_by_label("Find", exact=True).fill(sought)
        expect(count).to_have_text(found)
    page.get_by_label("Find", exact=True).fill("jon")
    tab.press("Shift+Enter")
    expect(count).to_have_text("4 of 4")
    page.get_by_label("Match case").check()
    expect(count).to_have_text("1 of 1")
    page.get_by_label("Match case").uncheck()
    page.get_by_label("Whole words").check()
    assert tab.marked("found") == ["Jon"] * 3

    page.get_by_label("Replace with").fill("Jon $& Co")
    tab.press("Enter")
    expect(tab.paragraphs.first).to_have_text("Jon met jonquil and Jon $& Co (again) and")
    expect(count).to_have_text("3 of 3")  # it has moved on, past what was put in
    page.get_by_label("Replace with").fill("John")
    tab.button("Replace all").click()
    expect(tab.paragraphs).to_have_text(["John met jonquil and John $& Co (again) and", "John"])
    tab.press("Escape")
    tab.press("Control+z")
    expect(tab.paragraphs).to_have_text(["Jon met jonquil and Jon $& Co (again) and", "Jon"])


def test_speakers_are_renamed_and_lines_moved_in_every_download(visit, server):
    transcript = spoken_by(said("a1 a2", "b1 b2", "b3 b4 b5", "a3"), "S0", "S1", "S1", "S0")
    transcript.turns = [Turn(0, 2, "S0"), Turn(2, 7, "S1"), Turn(7, 8, "S0")]
    tab = visit(server).open(transcript)
    tab.speakers.first.click()
    tab.type("Ana Kovač\n")
    expect(tab.speakers).to_have_text(["Ana Kovač", "S1", "Ana Kovač"])

    tab.select("b1")
    tab.press("ArrowRight")  # a caret stands for its line
    tab.press("F4")
    tab.button("Ana Kovač").click()
    tab.select("b4")
    tab.press("F4")
    tab.page.get_by_label("Someone new").fill("S0")  # which is free again
    tab.press("Enter")
    tab.reload()
    expect(tab.paragraphs).to_have_text(["a1 a2 b1 b2", "b3", "b4", "b5", "a3"])
    lines = ["Ana Kovač: a1 a2 b1 b2", "S1: b3", "S0: b4", "S1: b5", "Ana Kovač: a3"]
    assert tab.download("TXT")[1].decode().splitlines() == lines
    turns = [line.split() for line in tab.download("RTTM")[1].decode().splitlines()]
    assert [(float(turn[3]), turn[7]) for turn in turns] == [
        (0, "Ana_Kovač"), (2, "Ana_Kovač"), (4, "S1"), (5, "S0"), (6, "S1"), (7, "Ana_Kovač"),
    ]  # fmt: skip

    tab.speakers.nth(2).click()
    tab.type("S1\n")
    expect(tab.paragraphs).to_have_text(["a1 a2 b1 b2", "b3 b4 b5", "a3"])


def test_a_keystroke_in_ten_hours_touches_one_paragraph(visit, server):
    line = " ".join(["word"] * 9) + " end."
    tab = visit(server).open(said(*[line] * 3599, "the very last"))
    expect(tab.paragraphs).to_have_count(1200)  # a paragraph ends with a sentence, after 30 s
    laid_out = """[...document.querySelectorAll('#text p')]
        .filter((p) => p.checkVisibility({contentVisibilityAuto: true})).length"""
    wait_until(lambda: 0 < tab.page.evaluate(laid_out) <= 60)
    tab.paragraphs.first.focus()
    tab.press("Control+End")
    expect(tab.paragraphs.last).to_be_in_viewport()
    watch = """() => {
        window.touched = new Set();
        const note = (records) => records.forEach(({ target }) => touched.add(target));
        const options = { subtree: true, childList: true, characterData: true, attributes: true };
        new MutationObserver(note).observe(document.querySelector("#paragraphs"), options);
        window.written = 0;
        const { put } = IDBObjectStore.prototype;
        IDBObjectStore.prototype.put = function (value, key) {
            written += JSON.stringify(value).length;
            return put.call(this, value, key);
        };
    }"""
    tab.page.evaluate(watch)
    tab.type("!")
    expect(tab.paragraphs.last).to_contain_text("the very last!")
    tab.wait_until_saved()
    assert tab.page.evaluate("touched.size") <= 4
    assert 0 < tab.page.evaluate("written") < 2000
