import pytest

from whisper_gpu.errors import OptionError
from whisper_gpu.languages import LANGUAGES, language_code


def test_every_name_and_code_of_openai_whisper_is_known():
    from whisper import tokenizer

    assert list(LANGUAGES) == list(tokenizer.LANGUAGES)
    for name, code in tokenizer.TO_LANGUAGE_CODE.items():
        assert language_code(name.title()) == language_code(code.upper()) == code


@pytest.mark.parametrize(
    ("text", "code"),
    [(" German ", "de"), ("pt-BR", "pt"), ("en_US.UTF-8", "en"), ("zh-Hant-TW", "zh"),
     ("nb-NO", "no"), ("haitian_creole", "ht"), ("jv", "jw")],
)  # fmt: skip
def test_locales_and_aliases(text, code):
    assert language_code(text) == code


@pytest.mark.parametrize(
    ("text", "remedy"), [("Germn", "German"), ("", "give a code"), ("no idea", "give a code")]
)
def test_unknown_language_gets_a_remedy(text, remedy):
    with pytest.raises(OptionError, match=remedy):
        language_code(text)
