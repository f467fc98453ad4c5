import pytest

from whisper_gpu.text.sentences import ends_sentence


@pytest.mark.parametrize(
    "text",
    [" done.|", ' really?"|', " so…|", "です。|", " हूँ।|", " ទេ។|", "ပါ။|", "No.| Peter",
     "in 1984.| Peter", "I am 30.| Peter", "so do I.| Peter", "with Tom.| Peter",
     "in the U.S.| They", "plan B.| It's", "on Main St.| Then", "at 5 p.m.| We",
     "Mr.\nTom.| Peter"],
)  # fmt: skip
def test_these_end_a_sentence(text):
    assert ends_sentence(*text.split("|"))


@pytest.mark.parametrize(
    "text",
    [" Mr.|", " J.|", " then,|", " 3.5|", " word|", "Mary J.| Blige", "J.| A. Smith", "É.| Zola",
     "the U.S.| Department", "(Dr.| Who)", "No.| 5", "e.g.| The", "z.| B.", "5 ft.| tall",
     "А.| Пушкин", "Ph.D.| Program"],
)  # fmt: skip
def test_these_do_not(text):
    assert not ends_sentence(*text.split("|"))


def test_ordinals():
    assert not ends_sentence("am 3.", " Oktober", "de")
    assert not ends_sentence("den 3.", " oktober", "da")
    assert ends_sentence("im Jahr 1990.", " Peter", "de")
    assert ends_sentence("es waren 3.", " Dann", "de")
