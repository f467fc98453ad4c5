"""What is heard is what was transcribed, at the time that the text gives."""

import io

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.server.page.using import silence
from tests.server.serving import said, wait_until

RATE, SECONDS = 16_000, 40
WORDS = [f"w{second:02}" for second in range(SECONDS)]

# The player's time and the pitch of what it gives out, once it is in the middle of a second.
LISTEN = """async () => {
    const audio = document.querySelector("audio");
    const context = new AudioContext();
    const analyser = Object.assign(context.createAnalyser(), { smoothingTimeConstant: 0 });
    context.createMediaElementSource(audio).connect(analyser).connect(context.destination);
    const levels = new Float32Array(analyser.frequencyBinCount);
    for (;;) {
        await new Promise((resolve) => setTimeout(resolve, 20));
        analyser.getFloatFrequencyData(levels);
        const [loudest, time] = [Math.max(...levels), audio.currentTime];
        if (loudest < -40 || Math.abs(time % 1 - 0.55) > 0.15) continue;
        return [time, levels.indexOf(loudest) * context.sampleRate / analyser.fftSize];
    }
}"""


def pitch_at(second):
    return 400 + 100 * second


def scale(first=0, stop=SECONDS):
    """A note a second, so that the pitch tells the time."""
    pitches = np.repeat(pitch_at(np.arange(first, stop)), RATE)
    return (0.5 * np.sin(2 * np.pi * pitches * np.arange(len(pitches)) / RATE)).astype(np.float32)


def encoded(format, codec, tracks, default=0, bit_rate=32_000, **options):
    with av.open(file := io.BytesIO(), "w", format, options) as container:
        streams = [container.add_stream(codec, RATE, layout="mono") for _ in tracks]
        for stream in streams:
            stream.bit_rate = bit_rate
            stream.disposition = av.stream.Disposition.default.value * (stream.index == default)
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def changing_bit_rate():
    bare = {"write_xing": "0", "id3v2_version": "0"}
    fat = encoded("mp3", "mp3", [scale(0, 15)], bit_rate=160_000, **bare)
    return fat + encoded("mp3", "mp3", [scale(15)], bit_rate=16_000, **bare)


def second_track_by_default():
    return encoded("matroska", "flac", [scale(20, 20 + SECONDS), scale()], default=1)


def damaged_half_way():
    data = bytearray(encoded("flac", "flac", [scale()]))
    data[len(data) // 2 : len(data) // 2 + 20_000] = np.random.default_rng(0).bytes(20_000)
    return bytes(data)


@pytest.mark.parametrize("make", [changing_bit_rate, second_track_by_default, damaged_half_way])
def test_the_word_that_is_clicked_is_heard(visit, server, make):
    tab = visit(server).open(said(" ".join(WORDS)), make())
    tab.click("w30")
    time, pitch = tab.page.evaluate(LISTEN)
    assert tab.player("played.start(0)") == pytest.approx(30, abs=0.05)
    assert pitch == pytest.approx(pitch_at(int(time)), abs=30)


def test_the_player_goes_on_through_damage(visit, server):
    tab = visit(server).open(said(" ".join(WORDS)), damaged_half_way())
    tab.page.evaluate("document.querySelector('audio').playbackRate = 16")
    tab.click("w15")
    wait_until(lambda: tab.player("error?.code") or tab.player("currentTime") > 28)
    assert not tab.player("error?.code")
    expect(tab.page.locator("#player")).to_be_visible()


def test_a_chosen_track_is_the_one_played(visit, serve, held):
    tab = visit(serve(held))
    tab.page.get_by_text("More choices").click()
    tab.page.get_by_label("Audio track").fill("0")
    tab.give({"film.mkv": second_track_by_default()})
    assert held.next_call().options["audio_track"] == 0
    tab.button("Play").click()  # while it is still being transcribed
    time, pitch = tab.page.evaluate(LISTEN)
    assert pitch == pytest.approx(pitch_at(20 + int(time)), abs=30)


def test_keys_steer_the_player_while_typing(visit, server):
    tab = visit(server).open(said(" ".join(WORDS)), silence(SECONDS))
    tab.page.get_by_label("Speed").select_option("0.5×")
    tab.select("w10")
    tab.press("Enter")
    wait_until(lambda: tab.player("currentTime") > 10.1)
    tab.type("ten")
    assert (tab.player("paused"), tab.player("playbackRate")) == (False, 0.5)
    tab.press("Escape")
    paused_at = tab.player("currentTime")
    assert tab.player("paused")
    tab.press("F2")
    assert tab.player("currentTime") == pytest.approx(paused_at - 3, abs=0.1)
    wait_until(lambda: tab.marked("playing") == [WORDS[int(tab.player("currentTime"))]])
    expect(tab.paragraphs).to_contain_text("w09 ten w11")

    wait_until(lambda: not tab.player("seeking"))
    tab.reload()
    wait_until(lambda: tab.player("currentTime") == pytest.approx(paused_at - 3, abs=0.1))


def test_a_reload_while_playing_keeps_the_place(visit, server):
    tab = visit(server).open(said(" ".join(WORDS)), silence(SECONDS))
    tab.page.evaluate("document.querySelector('audio').playbackRate = 16")
    tab.button("Play").click()
    wait_until(lambda: int(tab.page.get_by_label("Position").input_value()) > 10)
    tab.reload()
    wait_until(lambda: tab.player("currentTime") > 5)
