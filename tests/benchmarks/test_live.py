import pytest

from benchmarks.live import delays
from whisper_gpu import LiveUpdate, Segment, Transcript, Word


def test_delays_run_from_the_offline_end_to_the_first_right_spelling():
    def words(*texts_and_starts):
        return [Word(text, start, start + 0.5, 1) for text, start in texts_and_starts]

    def update(final, provisional):
        return LiveUpdate(final=final, provisional=provisional, segments=[], time=0, language="en")

    offline = words((" No,", 0), (" sir,", 1), (" no.", 2))
    transcript = Transcript(
        text="", segments=[Segment(start=0, end=3, text="", words=offline)], language="en"
    )
    log = [
        (0.6, update([], words((" Know", 0)))),
        (0.9, update([], words((" No.", 0.1)))),
        (2.8, update(words((" No", 0.1), (" sure", 1)), words((" no", 2)))),
        (4.0, update(words((" no!", 2)), [])),
    ]
    assert delays(transcript, log) == [pytest.approx((0.4, 2.3)), pytest.approx((0.3, 1.5))]
