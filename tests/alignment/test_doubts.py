"""What is fitted to the pauses, and what goes to the second hearing, with no model."""

import asyncio
import contextlib
import errno

import pytest

from tests.transcription.material import excerpt_of
from whisper_gpu import AudioError, Word
from whisper_gpu.alignment.doubts import find_stretches
from whisper_gpu.alignment.pauses import fill_empty_bursts, fit_to_speech
from whisper_gpu.alignment.placing import place_words
from whisper_gpu.alignment.script import heard_words, split_words
from whisper_gpu.alignment.speech import Bursts, SavedSpeech


@pytest.fixture
def speech():
    with contextlib.closing(SavedSpeech()) as saved:
        yield saved


def doubted(script, heard, speech):
    """Each phrase in doubt, and whether it counts as spoken in any case."""
    speech.add(excerpt_of(0, 29))
    words = split_words(script, "en")
    said = (Word(f" {word}", n / 2, n / 2 + 0.4, 1) for n, word in enumerate(heard.split()))
    place_words(words, heard_words(said))
    phrases = [phrase for stretch in find_stretches(words, speech) for phrase in stretch.phrases]
    return [("".join(w.text for w in p.words).strip(), p.is_fragment) for p in phrases]


def test_names_that_head_lines_are_not_put_to_the_model_but_a_short_answer_is(speech):
    script = "DOCTOR: Does it hurt much?\nLUCY: No.\nDOCTOR: Do you take anything?\nLUCY: No."
    heard = "Does it hurt much? Do you take anything?"
    assert doubted(script, heard, speech) == [("No.", False)] * 2


@pytest.mark.parametrize(
    "label",
    ["Dr. Lee: ", "**Lee:** ", "[00:00:{:02}] Lee: ", "0:{:02} ", "Lee  0:{:02}\n", "(0:{:02}) "],
)
def test_no_part_of_a_name_or_a_time_stamp_counts_as_spoken(label, speech):
    lines = ["Does it hurt much?", "Do you take anything for it?", "When did all of this start?"]
    speech.add(excerpt_of(0, 29))
    words = split_words("\n".join(label.format(9 * n) + t for n, t in enumerate(lines)), "en")
    said = " Um, ".join(lines).split()
    place_words(words, heard_words(Word(f" {w}", n, n + 0.9, 1) for n, w in enumerate(said)))
    assert find_stretches(words, speech) == []
    assert [word.text.strip() for word in words if word.is_spoken] == " ".join(lines).split()


def test_a_repeat_that_was_heard_once_is_timed_again_as_a_whole(speech):
    script, heard = "Yesterday evening we we walked home.", "Yesterday evening we walked home."
    assert doubted(script, heard, speech) == [("we we", True)]


def test_text_that_has_no_room_is_not_put_to_the_model(speech):
    heard = "We walked down to the harbour. The boats had gone."
    assert (
        doubted(heard.replace(". ", ". Nobody could say all this so quickly. "), heard, speech)
        == []
    )


def test_words_start_and_end_with_their_speech():
    spans = [(1.3, 1.6), (1.6, 1.9), (1.9, 3.4), (3.4, 3.8), (5.0, 5.2), (7.0, 7.3)]
    words = [Word(" a", *span, 1) for span in spans]
    fit_to_speech(words, Bursts([1, 3, 6], [2, 4, 7.3]))
    fitted = [(1, 1.6), (1.6, 2), (3, 3.4), (3.4, 4), (5.0, 5.2), (7.0, 7.3)]
    assert [(word.start, word.end) for word in words] == fitted


def test_a_squeezed_word_takes_the_speech_that_has_no_word():
    words = heard_words([Word(" and", 2, 2.02, 1), Word(" then", 2.02, 2.5, 1)])
    for word in words:
        word.is_spoken = True
    fill_empty_bursts(words, Bursts([1.2, 2], [1.6, 2.5]))
    assert [(word.start, word.end) for word in words] == [(1.2, 1.6), (2.02, 2.5)]


def test_a_full_disk_is_named(speech, monkeypatch):
    def write(data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(speech._file, "write", write)
    speech.add(excerpt_of(0, 1))
    with pytest.raises(AudioError, match=r"No space.*TMPDIR"):
        asyncio.run(speech.written())
