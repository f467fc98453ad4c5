import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from whisper.tokenizer import get_tokenizer

from whisper_gpu.errors import ModelError, OptionError
from whisper_gpu.tokenizer import Tokenizer

FRAGMENTS = [*"'stmd \n\t.,-09é♪会🙂", "'re", "'ve", "'ll", "'S", " the", "<|en|>", "<|0.00|>"]
texts = st.text() | st.lists(st.sampled_from(FRAGMENTS)).map("".join)
token_lists = st.lists(st.integers(0, 51863))
unhurried = settings(deadline=None, derandomize=True)


@pytest.fixture(scope="module", params=[51864, 51865, 51866])
def pair(request, vocabularies):
    n_vocab = request.param
    theirs = get_tokenizer(n_vocab > 51864, num_languages=100 if n_vocab == 51866 else 99)
    return Tokenizer(vocabularies[n_vocab], n_vocab), theirs


def test_special_tokens_match_openai_whisper(pair):
    ours, theirs = pair
    names = "eot sot translate transcribe sot_lm sot_prev no_speech no_timestamps timestamp_begin"
    for name in names.split():
        assert getattr(ours, name) == getattr(theirs, name), name
    assert [ours.blank] == theirs.encode(" ")
    assert ours.non_speech_tokens == set(theirs.non_speech_tokens)
    assert ours.sot_sequence("en", "transcribe") == theirs.sot_sequence


def test_language_tokens_match_openai_whisper(pair):
    ours, theirs = pair
    if not ours.is_multilingual:
        assert ours.languages == ("en",)
        return
    assert set(ours.languages) == set(theirs.all_language_codes)
    for code in ours.languages:
        expected = theirs.sot, theirs.to_language_token(code), theirs.translate
        assert ours.sot_sequence(code, "translate") == expected


@unhurried
@given(texts)
def test_text_round_trips_through_the_same_tokens(pair, text):
    ours, theirs = pair
    tokens = ours.encode(text)
    assert tokens == theirs.encoding.encode_ordinary(text)
    assert ours.decode(tokens) == text


@unhurried
@given(token_lists, token_lists)
def test_any_tokens_decode_piece_by_piece(pair, first, second):
    ours, theirs = pair
    assert ours.to_bytes(first + second) == ours.to_bytes(first) + ours.to_bytes(second)
    assert ours.decode(first) == theirs.decode([token for token in first if token < ours.eot])


def test_the_name_of_a_special_token_stays_text(pair):
    ours, _ = pair
    assert max(ours.encode("<|endoftext|><|startoftranscript|>")) < ours.eot


def test_the_checkpoints_own_vocabulary_gives_the_same_bytes(tiny_checkpoint):
    ours, theirs = tiny_checkpoint.tokenizer, get_tokenizer(True).encoding
    for token in range(ours.eot):
        assert ours.to_bytes([token]) == theirs.decode_single_token_bytes(token)
    assert ours.pieces([ours.sot, ours.blank, ours.timestamp_begin]) == [b"", b" ", b""]


def test_cantonese_needs_the_newest_vocabulary(tiny_checkpoint):
    with pytest.raises(OptionError, match=r"Cantonese.*large-v3"):
        tiny_checkpoint.tokenizer.sot_sequence("yue", "transcribe")


@pytest.mark.parametrize(("file", "n_vocab"), [(51864, 51865), (51865, 51864), (51865, 52000)])
def test_a_vocabulary_that_does_not_fit_is_refused(vocabularies, file, n_vocab):
    with pytest.raises(ModelError, match=str(n_vocab)):
        Tokenizer(vocabularies[file], n_vocab)
