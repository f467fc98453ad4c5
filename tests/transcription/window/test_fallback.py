"""What follows a failed first attempt, when the model loops, stops early or runs out of tokens."""

import pytest

from tests.transcription.material import assert_in_order, clip, join, silence, tone
from tests.transcription.scripted import ScriptedEngine, ScriptedWindow
from whisper_gpu.engine.window import Alignment

SPEECH = join(1, 3)  # 12.4 s


@pytest.fixture
def run(tiny_checkpoint):
    """Each window's first attempt, for text only, comes back empty. `decode` answers the rest."""

    def transcribe(decode, audio=SPEECH, **options):
        def answer(window, search):
            is_first = not search.timestamps and search.suppress_blank
            return window.says() if is_first else decode(window, search)

        engine = ScriptedEngine(tiny_checkpoint, answer)
        transcript = engine.transcribe(audio, language="en", **options)
        assert_in_order(transcript)
        return transcript, engine

    return transcribe


def first_window(*parts, **scores):
    """The first window says these parts, and later ones cover all that they hear."""

    def decode(window, search):
        if window.number == 0:
            return window.says(*parts, **scores)
        return window.says_throughout(" again")

    return decode


def again(transcript):
    """The span of what later windows said."""
    segments = [segment for segment in transcript.segments if "again" in segment.text]
    return pytest.approx((segments[0].start, segments[-1].end), abs=0.1)


TEXT = " And then there came some words, enough of them to fill these few seconds of talk."


def test_the_fallback_stops_at_the_first_acceptable_attempt(run):
    def decode(window, search):
        return window.says_throughout(" word", logprob=-0.5 if search.temperature > 0.3 else -2)

    transcript, engine = run(decode, beam_size=3, best_of=2)
    text_only, *timed = engine.searches
    assert not text_only.timestamps
    assert [(s.temperature, s.width) for s in timed] == [(0, 3), (0.2, 2), (0.4, 2)]
    assert len({search.seed for search in timed}) == 3
    assert len(engine.windows) == 1 and transcript.segments[0].temperature == 0.4


def test_an_acceptable_retry_beats_a_likelier_loop_that_the_model_left(run):
    def decode(window, search):
        if search.temperature == 0:
            return window.says(0, " I don't know." * 12 + " Yes.", window.seconds, logprob=-0.2)
        return window.says_throughout(" word", logprob=-0.4)

    transcript, _ = run(decode)
    assert {segment.temperature for segment in transcript.segments} == {0.2}


def test_when_every_attempt_is_doubtful_the_best_is_kept(run):
    def decode(window, search):
        if search.temperature == 0:  # a loop is very sure of itself
            return window.says(0, " no" * 40, logprob=-0.01, ending="abandoned")
        return window.says_throughout(" word", logprob=-1.1 - abs(search.temperature - 0.4))

    transcript, engine = run(decode)
    assert engine.searches[1].abandon([5] * 40)
    assert {segment.temperature for segment in transcript.segments} == {0.4}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param(first_window(0, TEXT, 7.1), (7.1, 12.4), id="stops early"),
        pytest.param(first_window(0, TEXT, 7.1, 7.1), (7.1, 12.4), id="leaves the last unfinished"),
        pytest.param(first_window(0, TEXT, 3, 7.1, TEXT, 12.4), (3, 7.1), id="skips the middle"),
        pytest.param(
            first_window(0, TEXT, 7.1, 7.1, " cut", ending="limit"), (7.1, 12.4), id="token limit"
        ),
        pytest.param(first_window(0, " cut", ending="limit"), (0, 12.4), id="limit in one segment"),
        pytest.param(first_window(0, " cut" * 40, ending="abandoned"), (0, 12.4), id="loops"),
        pytest.param(first_window(0, TEXT, 3, 3, " cut", 12.4), (3, 12.4), id="stretched segment"),
        pytest.param(first_window(0, logprob=-2, no_speech=0.9), (0, 12.4), id="hears nothing"),
    ],
)
def test_speech_without_text_is_decoded_again(run, script, expected):
    transcript, _ = run(script)
    assert expected == again(transcript)
    assert "cut" not in transcript.text and not transcript.warnings


def with_tail(*tail, **scores):
    """The first window leaves its last 3 s unfinished, and says `tail` when asked to go on."""
    unfinished = first_window(0, TEXT, 5, 5, TEXT.upper(), 9.4, 9.4)

    def decode(window, search):
        return unfinished(window, search) if search.timestamps else window.says(*tail, **scores)

    return decode


def test_a_short_tail_is_finished_in_the_window_that_heard_the_rest(run):
    transcript, engine = run(with_tail(" and the end."))
    last = transcript.segments[-1]
    assert last.text == " and the end." and len(engine.windows) == 1
    assert (last.start, last.end) == pytest.approx((9.4, 12.4), abs=0.05)
    said = engine.tokenizer.encode(TEXT) + engine.tokenizer.encode(TEXT.upper())
    assert engine.searches[2].prompt[3:] == (engine.tokenizer.no_timestamps, *said)


@pytest.mark.parametrize(
    "script",
    [with_tail("."), with_tail(" cut" * 9, logprob=-3), with_tail(" cut" * 40, ending="abandoned")],
)
def test_a_tail_that_the_window_cannot_finish_gets_its_own(run, script):
    transcript, _ = run(script)
    assert again(transcript) == (9.4, 12.4) and "cut" not in transcript.text


def test_a_title_that_swallows_the_speech_after_it_is_cut_off_from_it(run):
    def decode(window, search):
        if window.seconds > 4:
            return window.says(0, " Title.", window.seconds)
        return window.says_throughout(" again")

    transcript, _ = run(decode, join(1, 2, 3, 4, 5))
    assert "Title" not in transcript.text and again(transcript) == (0, transcript.duration)


def test_slow_speech_is_kept(run):
    transcript, engine = run(lambda window, _: window.says(0, " Slowly.", window.seconds))
    assert transcript.text == " Slowly." * 4 and len(engine.windows) == 7


def test_a_dense_script_is_followed_to_the_end(run):
    def decode(window, search):
        if window.seconds > 5:
            return window.says(0, TEXT, 4, 4, " cut", ending="limit")
        return window.says(0, TEXT, window.seconds)

    transcript, _ = run(decode, join(1, 2, 3, 4, 5))
    assert transcript.text == TEXT * 6
    assert transcript.segments[-1].end == pytest.approx(transcript.duration, abs=0.1)


def test_a_loop_that_nothing_cures_is_said_once(run):
    transcript, _ = run(lambda window, _: window.says(0, " no" * 40, ending="abandoned"), clip(2))
    assert transcript.text == " no"


def test_speech_that_never_gives_text_is_reported(run):
    transcript, _ = run(lambda window, _: window.says(0), clip(2))
    assert transcript.warnings == ["the speech from 0.0 s to 3.0 s gave no text"]


def test_without_the_filter_all_audio_reaches_the_model(run):
    transcript, _ = run(lambda window, _: window.says_throughout(" la"), tone(40), vad_filter=False)
    assert (transcript.segments[0].start, transcript.segments[-1].end) == (0, 40)


def test_without_the_filter_the_model_may_still_call_it_silence(run):
    decode = first_window(0, " Thanks!", 2, logprob=-1.5, no_speech=0.9)
    transcript, engine = run(decode, tone(5), vad_filter=False)
    assert transcript.text == "" and len(engine.searches) == 1


def test_a_character_across_two_segments_stays_whole(run, tiny_checkpoint):
    first, *rest = tiny_checkpoint.tokenizer.encode("鬱")
    assert rest
    transcript, _ = run(first_window(0, "憂", [first], 1.5, 1.5, rest, "だ", [first], 3), clip(2))
    assert transcript.text == "憂鬱だ"


def test_odd_words_in_silence_are_dropped_on_request(run, monkeypatch):
    async def align(window, sot_sequence, tokens, n_frames, **_):
        """The sentence lies in the speech, and the letters are hurried through after it."""
        return Alignment([0, 40, 80, 120, *range(200, 197 + len(tokens))], [0.9] * len(tokens))

    monkeypatch.setattr(ScriptedWindow, "align", align)
    decode = first_window(0, " He was not.", 2.8, 4, " a b c d e f g h i j", 4.8)
    audio, options = join(2, silence(1.8)), {"word_timestamps": True, "temperature": 0}
    assert len(run(decode, audio, **options)[0].segments) == 2
    transcript, _ = run(decode, audio, hallucination_silence_threshold=1, **options)
    assert transcript.text == " He was not."


def test_word_times_keep_the_order_around_a_part_decoded_again(run, monkeypatch):
    async def early(self, sot_sequence, tokens, n_frames, **_):
        """Every word falls in the window's first two seconds."""
        starts = [index * 100 // len(tokens) for index in range(len(tokens) + 1)]
        return Alignment(starts, [0.9] * len(tokens))

    monkeypatch.setattr(ScriptedWindow, "align", early)
    script = first_window(0, TEXT, 3, 7.1, TEXT, 12.4)
    untimed, timed = (run(script, word_timestamps=wanted)[0] for wanted in (False, True))
    assert timed.text == untimed.text
    assert timed.segments[-1].start >= 7.0


def test_text_that_the_token_limit_cuts_for_good_gives_a_warning(run):
    transcript, _ = run(lambda window, _: window.says(0, " He was not", ending="limit"), clip(2))
    assert transcript.text == " He was not"
    assert "token limit" in transcript.warnings[0]
