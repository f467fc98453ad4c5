import pytest

from whisper_gpu.transcription.loops import is_looping, without_loop

EOT = 1000
OPENING = list(range(100, 120))


@pytest.mark.parametrize("period", [1, 2, 7, 25])
def test_a_loop_is_found_and_cut_back_to_one_phrase(period):
    phrase = list(range(period))
    tokens = OPENING + phrase * max(4, 40 // period)
    assert is_looping(tokens, EOT)
    assert without_loop(tokens, EOT) == OPENING + phrase


def test_rising_timestamps_do_not_hide_a_loop():
    tokens = [token for time in range(1001, 1013) for token in (time, 1, 2, 3, time + 1)]
    assert is_looping(tokens, EOT)


@pytest.mark.parametrize(
    "tokens",
    [[], OPENING * 3, OPENING + [1, 2] * 6, [1] * 40 + OPENING],
    ids=["nothing", "a sentence three times", "a word six times", "a loop that has ended"],
)
def test_repetition_that_people_make_is_left_alone(tokens):
    assert not is_looping(tokens, EOT)
    assert without_loop(tokens, EOT) == tokens
