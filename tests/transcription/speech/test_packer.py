import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whisper_gpu.audio import N_SAMPLES
from whisper_gpu.audio.vad import CHUNK
from whisper_gpu.options import Options, _note_once
from whisper_gpu.transcription.speech.excerpt import n_chunks
from whisper_gpu.transcription.speech.packer import Packer

SPEECH, PAUSE, UNCLEAR = 0.9, 0.0, 0.4


def voice_of(*stretches):
    """Each stretch is a probability and its length in seconds."""
    return np.concatenate([np.full(n_chunks(s), p, np.float32) for p, s in stretches])


def pack(voice, block=2000, samples=None, **options):
    packer = Packer(Options.parse(**options))
    samples = np.ones(len(voice) * CHUNK, np.float32) if samples is None else samples
    excerpts = []
    for first in range(0, len(voice) + 1, block):
        stop = first + block
        last = stop > len(voice)
        excerpts += packer.add(samples[first * CHUNK : stop * CHUNK], voice[first:stop], last=last)
    return excerpts


def spans(excerpts):
    return [[(round(p.start, 1), round(p.end, 1)) for p in e.pieces()] for e in excerpts]


def kept_chunks(excerpts):
    return [start // CHUNK for excerpt in excerpts for start in excerpt.info["start"]]


stretches = st.lists(
    st.tuples(st.sampled_from([SPEECH, PAUSE, UNCLEAR]), st.floats(0.04, 3) | st.floats(3, 40)),
    min_size=1,
    max_size=12,
)
vad_parameters = st.fixed_dictionaries(
    {},
    optional={
        "min_silence_duration_ms": st.integers(0, 5000),
        "speech_pad_ms": st.integers(0, 2000),
        "max_speech_duration_s": st.floats(1, 60),
    },
)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(stretches, vad_parameters, st.integers(20, 2000), st.booleans())
def test_every_chunk_of_speech_is_in_exactly_one_window(stretches, vad, block, vad_filter):
    voice = voice_of(*stretches)
    excerpts = pack(voice, block, vad_parameters=vad, vad_filter=vad_filter)
    kept = kept_chunks(excerpts)
    assert kept == sorted(set(kept))
    assert set(kept) >= set(np.flatnonzero(voice == SPEECH) if vad_filter else range(len(voice)))
    longest = min(vad.get("max_speech_duration_s", 30), 30)
    assert all(0 < excerpt.duration <= longest + 1e-4 for excerpt in excerpts)
    assert kept == kept_chunks(pack(voice, 10**6, vad_parameters=vad, vad_filter=vad_filter))


def test_long_pauses_are_spliced_out_and_short_ones_stay():
    voice = voice_of((PAUSE, 8), (SPEECH, 4), (PAUSE, 1.6), (SPEECH, 4), (PAUSE, 8), (SPEECH, 4))
    assert spans(pack(voice)) == [[(7.6, 18.0), (25.2, 29.6)]]


def test_settings_move_the_edges():
    voice = voice_of((PAUSE, 8), (SPEECH, 4), (PAUSE, 1.6), (0.6, 4), (PAUSE, 8), (SPEECH, 0.16))
    tight = {"speech_pad_ms": 0, "min_silence_duration_ms": 500, "min_speech_duration_ms": 300}
    strict = {"threshold": 0.7, "neg_threshold": 0.65}
    assert spans(pack(voice, vad_parameters=tight)) == [[(8.0, 12.0), (13.6, 17.6)]]
    assert spans(pack(voice, vad_parameters={**tight, **strict})) == [[(8.0, 12.0)]]


def test_an_unclear_chunk_takes_after_the_one_before():
    voice = voice_of((UNCLEAR, 8), (SPEECH, 4), (UNCLEAR, 8), (PAUSE, 8))
    (excerpt,) = pack(voice, block=100)
    assert excerpt.speech_seconds() == pytest.approx(12) and excerpt.speaking[-n_chunks(1)]


def test_a_doubtful_sound_is_kept_only_near_speech():
    voice = voice_of((PAUSE, 8), (SPEECH, 4), (0.2, 3.2), (PAUSE, 8), (0.2, 3.2), (PAUSE, 8))
    assert spans(pack(voice, block=100)) == [[(7.6, 15.6)]]


def test_a_blip_is_dropped_and_a_clear_short_word_is_not():
    voice = voice_of((PAUSE, 8), (0.65, 0.2), (PAUSE, 8), (SPEECH, 0.2), (PAUSE, 8))
    assert spans(pack(voice)) == [[(15.8, 16.8)]]


def test_the_cut_falls_in_the_longer_pause():
    voice = voice_of((SPEECH, 24), (PAUSE, 0.8), (SPEECH, 3), (PAUSE, 0.1), (SPEECH, 20))
    assert 24.1 < pack(voice)[0].end < 24.8


def test_without_a_pause_the_cut_falls_where_it_is_quietest():
    voice = voice_of((SPEECH, 50))
    samples = np.ones((len(voice), CHUNK), np.float32)
    samples[n_chunks(26) - 1 : n_chunks(26) + 2] = 0.05
    assert pack(voice, samples=samples.ravel())[0].end == pytest.approx(26, abs=0.05)


def test_the_last_two_windows_share_what_is_left():
    voice = voice_of((SPEECH, 14), (PAUSE, 0.5), (SPEECH, 12), (PAUSE, 0.5), (SPEECH, 4))
    assert 14 < pack(voice)[0].end < 14.5


@pytest.mark.parametrize(("extra", "n_windows"), [(0, 1), (160, 2)])
def test_thirty_seconds_fit_one_window_and_more_leave_no_sliver(extra, n_windows):
    samples = np.ones(N_SAMPLES + extra, np.float32)
    excerpts = pack(np.full(938, SPEECH, np.float32), samples=samples)
    assert len(excerpts) == n_windows
    assert sum(len(excerpt.samples) for excerpt in excerpts) == len(samples)
    assert excerpts[-1].duration > 2.9


def test_voice_settings_without_the_filter_get_a_note(caplog):
    _note_once.cache_clear()
    Options.parse(vad_filter=False, vad_parameters={"max_speech_duration_s": 10})
    assert not caplog.text
    Options.parse(mode="sequential", vad_parameters={"threshold": 0.3})
    assert "without vad_filter" in caplog.text
