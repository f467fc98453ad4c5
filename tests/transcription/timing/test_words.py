import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from tests.transcription.material import excerpt_of
from whisper_gpu import Segment, Word, load_audio
from whisper_gpu.options import Options
from whisper_gpu.results import timed_words
from whisper_gpu.transcription.timing.alignment import WindowAligner
from whisper_gpu.transcription.timing.bounds import fit_segments_to_words
from whisper_gpu.transcription.timing.words import trim_to_speech


class AlignedWindow:
    """A window whose tokens start at the given frames, or at a steady 0.2 s each."""

    def __init__(self, starts=None):
        self.starts = starts

    async def align(self, sot_sequence, tokens, n_frames, with_probabilities):
        starts = self.starts or [10 * i for i in range(len(tokens) + 1)]
        return SimpleNamespace(
            starts=starts, probabilities=[1 / (i + 1) for i in range(len(tokens))]
        )


@pytest.fixture
def timed(tiny_checkpoint):
    tokenizer = tiny_checkpoint.tokenizer

    def timed(*texts, starts=None, span=(0, 30), language="en", offset=0, n_frames=3000, **options):
        segments = [
            Segment(
                start=span[0], end=span[1], text="", tokens=[tokenizer.timestamp_begin, *tokens]
            )
            for tokens in (tokenizer.encode(t) if isinstance(t, str) else t for t in texts)
        ]
        options = Options.parse(**{"word_timestamps": True} | options)
        aligner = WindowAligner(AlignedWindow(starts), tokenizer, options, language, n_frames)
        asyncio.run(aligner.time_words(segments, offset=offset))
        return segments

    return timed


def spelled(segment):
    return [word.word for word in segment.words]


def times(segment):
    return [(word.start, word.end) for word in timed_words(segment)]


def test_punctuation_joins_its_word_without_its_time(timed):
    (segment,) = timed(' He said, "go" (now).', offset=10)
    assert spelled(segment) == [" He", " said,", ' "go"', " (now)."]
    assert times(segment)[:3] == [(10, 10.2), (10.2, 10.4), (10.6, 11)]


def test_a_words_probability_is_the_mean_of_its_tokens(timed):
    (segment,) = timed(" Dashwood")
    assert segment.words[0].probability == pytest.approx((1 + 1 / 2) / 2)


@pytest.mark.parametrize(("language", "text"), [("ja", "薔薇が咲いた。"), ("th", "สวัสดีครับ")])
def test_scripts_without_spaces_split_between_whole_characters(timed, language, text):
    (segment,) = timed(text, language=language)
    assert "".join(spelled(segment)) == text
    assert len(segment.words) >= 4


def test_a_translation_splits_at_spaces(timed):
    (segment,) = timed(" Dashwood left", language="ja", task="translate")
    assert spelled(segment) == [" Dashwood", " left"]


def test_a_character_that_straddles_segments_goes_to_the_later(timed, tiny_checkpoint):
    first, *rest = tiny_checkpoint.tokenizer.encode("薔")
    assert rest
    segments = timed([*tiny_checkpoint.tokenizer.encode("あ"), first], rest, [], language="ja")
    assert [spelled(segment) for segment in segments] == [["あ"], ["薔"], []]


def test_a_word_gives_up_the_pause_that_it_swallowed(timed):
    (segment,) = timed(" one two. three four", starts=[0, 300, 310, 320, 600, 610])
    assert times(segment) == [(5.6, 6), (6, 6.2), (11.6, 12), (12, 12.2)]


def test_a_last_word_does_not_run_far_past_its_segment(timed):
    (segment,) = timed(" one two three", starts=[0, 10, 20, 400], span=(0, 1))
    assert times(segment)[-1] == (0.4, 1)


def test_words_stay_inside_the_audio(timed):
    (segment,) = timed(" one two three", n_frames=31)
    assert times(segment) == [(0, 0.2), (0.2, 0.31), (0.31, 0.31)]


def test_only_words_asked_for_move_their_segment(timed):
    (asked,) = timed(" one two")
    (hidden,) = timed(" one two", word_timestamps=False, subtitle_timing=True)
    fit_segments_to_words([asked, hidden])
    assert times(hidden) == times(asked)
    assert (asked.end, hidden.end, hidden.words) == (0.4, 30, None)


def test_words_give_up_the_pauses_beside_them():
    words = [Word(" first", 0, 1.4, 1), Word(" next", 1.4, 2.6, 1), Word(" c", 2.6, 2.9, 1)]
    trim_to_speech(excerpt_of(1, 1, 1), words)
    edges = [time for word in words for time in (word.start, word.end)]
    assert edges == pytest.approx([0.9, 1.4, 1.4, 2.0, 2.6, 2.9], abs=0.03)


def test_a_word_does_not_keep_a_hesitation_but_a_number_may_be_long():
    words = [Word(" and", 0, 2, 1), Word(" 1851", 2, 3.8, 1)]
    trim_to_speech(excerpt_of(0, 4), words)
    assert [word.start for word in words] == pytest.approx([1.3, 2])


def test_words_match_openai_whispers(tiny_model, openai_tiny, samples, without_numba):
    audio = np.concatenate([load_audio(sample.path) for sample in samples])
    options = {"language": "en", "temperature": 0, "word_timestamps": True, "beam_size": None}
    theirs = openai_tiny.transcribe(audio, fp16=False, **options)
    ours = tiny_model.transcribe(audio, mode="sequential", **options)

    def column(result, key):
        return [word[key] for segment in result["segments"] for word in segment["words"]]

    assert len(column(ours, "word")) > 60
    assert column(ours, "word") == column(theirs, "word")
    assert column(ours, "probability") == pytest.approx(column(theirs, "probability"), abs=0.01)
    for key in ("start", "end"):  # to within one frame of the alignment
        assert column(ours, key) == pytest.approx(column(theirs, key), abs=0.021)
