"""`Model.live` and `Model.submit` with the real model."""

import asyncio
import gc
import json

import numpy as np
import pytest

from tests.transcription.material import assert_in_order, clip, join, silence, words
from whisper_gpu import AudioError, Cancelled, ModelError, OptionError, load_model
from whisper_gpu.transcription.live import Captioner, live_options


def test_real_speech_gets_its_offline_text_while_it_is_spoken(tiny_model):
    audio, engine = join(2, silence(3), 5), tiny_model._engine()
    captioner, step = Captioner(engine, live_options(word_timestamps=True)), 24 * 512
    rounds = (
        captioner.step(audio[first : first + step], last=first + step >= len(audio))
        for first in range(0, len(audio), step)
    )
    updates = [update for each in rounds if (update := engine.submit(each).result())]
    live, offline = captioner.transcript(), tiny_model.transcribe(audio, word_timestamps=True)
    assert sum(a != b for a, b in zip(words(live.text), words(offline.text), strict=True)) <= 1
    assert live.language == "en"
    assert_in_order(live)
    ends = [[w.end for s in each.segments for w in s.words] for each in (live, offline)]
    assert ends[0] == pytest.approx(ends[1], abs=0.25)
    assert words(updates[0].provisional[0].word) == ["he"]
    assert any(update.final and update.provisional for update in updates)


def test_a_short_sound_after_a_sentence_adds_no_word(tiny_model):
    engine, captioner = tiny_model._engine(), Captioner(tiny_model._engine(), live_options())
    sound = clip(1)[19200:21600][::-1] * np.hanning(2400).astype(np.float32)
    assert engine.submit(captioner.step(join(2, silence(2))[: 140 * 512])).result().segments
    assert engine.submit(captioner.step(join(sound, silence(1.5)), last=True)).result() is None


def test_streams_side_by_side_in_asyncio(tiny_model):
    async def follow(number):
        with tiny_model.live(language="en", interval=0.05) as live:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(live), 0.01)
            live.feed((clip(number) * 32768).astype("<i2").tobytes())
            first = await anext(live)
            live.end()
            updates = [first.to_dict()] + [update.to_dict() async for update in live]
            assert first.provisional
            assert json.loads(json.dumps(updates)) == updates
            text = "".join(word["word"] for update in updates for word in update["final"])
            assert text == live.result().text
            return text

    async def both():
        return await asyncio.gather(follow(2), follow(5))

    first, second = asyncio.run(both())
    assert "young man" in first
    assert "himself" in second


def test_unread_updates_merge_and_lose_no_final_word(tiny_model):
    live = tiny_model.live(language="en", interval=0.05)
    live.feed(join(2, silence(29), 5, silence(30)))
    transcript = live.result()
    [update] = live
    assert "".join(word.word for word in update.final) == transcript.text
    assert update.segments == transcript.segments
    assert [round(segment.start) for segment in transcript.segments] == [0, 32]
    assert (live.backlog, live.poll()) == (0, None)


def test_a_stream_without_audio_is_empty(tiny_model):
    transcript = tiny_model.live().result()
    assert (transcript.text, transcript.segments, transcript.duration) == ("", [], 0)


def test_leaving_or_dropping_a_stream_stops_it(tiny_model):
    with tiny_model.live() as live:
        assert live.poll() is None
    for use in (live.poll, live.result, live.__next__, lambda: live.feed(b"")):
        with pytest.raises(Cancelled):
            use()
    work = tiny_model.live()._work
    gc.collect()
    assert work.cancelled()


def test_closing_the_model_wakes_the_reader(device):
    with load_model("tiny", device=device) as model:
        live = model.live()
    with pytest.raises(Cancelled):
        next(live)
    with pytest.raises(ModelError, match="closed"):
        live.feed(b"")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"interval": 0}, OptionError, "interval cannot be 0"),
        ({"channels": 0}, OptionError, "channels cannot be 0"),
        ({"sample_rate": 44.1}, AudioError, "sample rate is 44.1"),
        ({"language": "yue"}, OptionError, "does not know the language"),
    ],
)
def test_bad_settings_are_refused_at_once(tiny_model, arguments, error, cause):
    with pytest.raises(error, match=cause):
        tiny_model.live(**arguments)


def test_submit_gives_a_future_and_the_segments(tiny_model):
    segments = []
    future = tiny_model.submit(clip(2), language="en", beam_size=1, on_segment=segments.append)
    assert "young man" in future.result().text
    assert segments == future.result().segments
    assert isinstance(tiny_model.submit(b"not audio").exception(), AudioError)
