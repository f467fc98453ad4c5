import numpy as np
import pytest

from tests.transcription.material import assert_in_order, clip, excerpt_of, join, seconds, silence
from tests.transcription.scripted import ScriptedEngine
from whisper_gpu.results import Segment
from whisper_gpu.transcription.timing.splices import split_at_splices


@pytest.mark.parametrize("word_timestamps", [False, True])
def test_a_segment_across_a_splice_is_divided_with_one_alignment(tiny_checkpoint, word_timestamps):
    first, second = " He was not an ill-disposed young man,", " he might have been made amiable."
    aligned = []

    def align(tokens):
        aligned.append(tokens)
        n_first = len(tiny_checkpoint.tokenizer.encode(first))
        return [*np.linspace(0, 3, n_first), *np.linspace(3.8, 7, len(tokens) + 1 - n_first)]

    engine = ScriptedEngine(
        tiny_checkpoint,
        lambda window, _: window.says(0, first, second, window.seconds),
        align=align,
    )
    options = {"task": "translate", "language": "de", "word_timestamps": word_timestamps}
    transcript = engine.transcribe(join(2, silence(10), 5), **options)
    assert_in_order(transcript)
    before, after = transcript.segments
    assert (before.text, after.text, len(aligned)) == (first, second, 1)
    assert before.end < seconds(clip(2)) + 1 and after.start > seconds(clip(2)) + 9


def test_a_split_keeps_a_character_begun_in_the_segment_before(tiny_checkpoint):
    tokenizer, whole = tiny_checkpoint.tokenizer, "鬱蒼とした森です"
    tokens = tokenizer.encode(whole)[1:]
    assert tokenizer.to_bytes(tokens).decode(errors="ignore") != whole
    excerpt = excerpt_of(0, 1, 5, 1)
    segment = Segment(start=0, end=2, text=whole, tokens=tokens)
    times = list(np.linspace(0, 2, len(tokens) + 1))
    parts = split_at_splices(tokenizer, excerpt[excerpt.speaking], [segment], times)
    assert len(parts) == 2
    assert "".join(part.text for part in parts) == whole
