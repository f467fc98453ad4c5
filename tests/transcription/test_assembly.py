"""Channels transcribed apart, then merged by time."""

import numpy as np
import pytest

from tests.audio.made import save
from tests.transcription.material import join, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu import Segment, Transcript, formats
from whisper_gpu.formats.terminal import segment_line
from whisper_gpu.transcription.assembly import ChannelMerger


def says(start, text=" Hello."):
    return Segment(start=start, end=start + 4, text=text)


def test_a_segment_waits_until_no_channel_can_give_an_earlier_one():
    seen, progress = [], []
    merger = ChannelMerger(
        2, lambda s: seen.append((s.id, s.channel)), lambda *at: progress.append(at)
    )
    merger.add(1, says(5))
    merger.advance(1, 30, 60)
    merger.add(0, says(1))
    assert seen == [(0, 0)]
    merger.advance(0, 20, 60)
    merger.add(0, says(40))
    assert seen == [(0, 0), (1, 1)]
    merger.end(1)
    assert seen == [(0, 0), (1, 1), (2, 0)]
    assert progress == [(0, 60), (20, 60)]


def test_what_holds_for_one_channel_alone_names_it():
    first = Transcript(text=" Ja.", segments=[says(0)], language="de", warnings=["cut", "no text"])
    second = Transcript(text=" Hello.", segments=[says(0)], language="en", warnings=["cut"])
    merged = ChannelMerger(2, None, None).finish([first, second])
    assert (merged.language, merged.warnings) == ("en", ["cut", "channel 0: no text"])
    assert merged.notes == ["channel 0 is in another language, de"]


@pytest.fixture
def engine(tiny_checkpoint):
    return ScriptedEngine(tiny_checkpoint, lambda window, search: window.says_throughout(" Line"))


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
def test_channels_are_merged_by_time(engine, mode):
    left, right = join(1, silence(3)), join(silence(3), 1)
    audio = np.stack([left, 0 * left, right])
    result = engine.transcribe(
        audio, split_channels=True, language="en", mode=mode, vad_filter=True
    )
    starts = [segment.start for segment in result.segments]
    assert starts == sorted(starts)
    assert [segment.id for segment in result.segments] == list(range(len(starts)))
    assert {segment.channel for segment in result.segments} == {0, 2}
    assert (result.segments[0].channel, result.segments[-1].channel) == (0, 2)


def test_a_channel_that_appears_further_on_is_not_lost(engine):
    late = np.stack([0 * join(2), join(2)], axis=1)
    result = engine.transcribe(save(silence(5)) + save(late), split_channels=True, language="en")
    assert result.text == " Line 0, Line 2," and result.segments[0].start >= 4


def test_every_format_labels_the_channel_and_keeps_its_limits(tmp_path):
    texts = " One two three four five six seven eight nine ten.", " Yes, go on."
    segments = [says(0, texts[0]), says(1, texts[1])]
    segments[0].channel, segments[1].channel, segments[1].id = 0, 1, 1
    call = Transcript(text="".join(texts), segments=segments, language="en", notes=["a note"])
    files = formats.render(call, formats.FORMATS, formats.Layout())
    assert files["txt"] == f"[channel 0]{texts[0]}\n[channel 1]{texts[1]}\n"
    assert files["tsv"].splitlines()[::2] == [
        "start\tend\ttext\tchannel",
        "1000\t5000\tYes, go on.\t1",
    ]
    for subtitles in (files["srt"], files["vtt"]):
        assert subtitles.index("[channel 0] One") < subtitles.index("[channel 1] Yes, go on.\n")
        assert max(map(len, subtitles.splitlines())) <= 42
    assert "00:01.000 --> 00:05.000" in files["vtt"]
    assert segment_line(segments[1]).endswith("[channel 1] Yes, go on.")
    call.save(tmp_path / "call.json")
    assert Transcript.load(tmp_path / "call.json") == call
