import pytest

from whisper_gpu.text.sentences import ends_sentence


@pytest.mark.parametrize("text", [" done.", ' really?"', " so…", "です。", " हूँ।", " ទេ។", "ပါ။"])
def test_these_end_a_sentence(text):
    assert ends_sentence(text)


@pytest.mark.parametrize("text", [" Mr.", " J.", " then,", " 3.5", " word"])
def test_these_do_not(text):
    assert not ends_sentence(text)
